"""The loss terms that teach what to write: a right answer beats the decline, which beats a wrong answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from ralfit.config import Config
from ralfit.data.own_answer import OwnAnswer
from ralfit.data.question import Question
from ralfit.engine.packing import Tokens, Tree
from ralfit.evaluation.grading import is_decline
from ralfit.model.language_model import LanguageModel
from ralfit.training.loss_terms import Anchor, Reply
from ralfit.training.sampling import attempts
from ralfit.training.training_set import anchor_rows, anchor_term

OPENING_TOKENS = 4
SURE = 1 / 6  # the doubt of a right answer to which the probes give a chance of two in three


def known_openings(
    lm: LanguageModel, questions: Sequence[Question], own: Sequence[OwnAnswer], doubts: Mapping[str, float]
) -> dict[str, Tokens]:
    """The first tokens of the base model's answers to the closed-book questions that it surely knows.

    They are taught in place of the data's short answer: a small model recalls less when it is brief, and would carry
    that style to every other question that it knows. The rest of its answer may hold false asides, and is not taught.
    """
    right = {answer.question: answer.response for answer in own if answer.grade == "right"}
    known = [question for question in questions if question.id in right and doubts.get(question.id, 1) < SURE]
    return {each.id: _tree(lm, each, [right[each.id]]).branches[0][:OPENING_TOKENS] for each in known}


def warm_up_terms(
    lm: LanguageModel,
    questions: Sequence[Question],
    doubts: Mapping[str, float],
    openings: Mapping[str, Tokens],
    config: Config,
) -> list[Reply]:
    return [_reply(lm, each, doubts.get(each.id, 0.0), openings.get(each.id), None, config) for each in questions]


def preference_terms(
    lm: LanguageModel,
    questions: Sequence[Question],
    doubts: Mapping[str, float],
    openings: Mapping[str, Tokens],
    config: Config,
) -> list[Reply]:
    """Pairs from what the model answers now, with the model as it is now as DPO's reference.

    The base model would not do for either: the warm-up has already trained its wrong answers away, and it finds the
    decline so unlikely that every pair with a decline in it would be decided from the start.
    """
    terms = [
        _reply(lm, question, doubts.get(question.id, 0.0), openings.get(question.id), attempt, config)
        for question, attempt in zip(questions, attempts(lm, questions, config), strict=True)
    ]
    references = lm.engine.score([term.trees[0] for term in terms])
    return [replace(term, reference=torch.tensor(each).float()) for term, each in zip(terms, references, strict=True)]


def served_anchors(
    lm: LanguageModel, questions: Sequence[Question], tokens: int, weight: float
) -> dict[Question, Anchor]:
    """Anchors on the first tokens of the model's answers as it is served. Call it before the model is edited."""
    distinct = list(dict.fromkeys(questions))
    rows = anchor_rows(lm, [replace(each, true=(), false=()) for each in distinct], lm.encoder.written_style, tokens)
    return {question: anchor_term(row, weight) for question, row in zip(distinct, rows, strict=True)}


def should_decline(question: Question, config: Config) -> bool:
    return not question.answerable or is_decline(question.true[0], config.data.decline)


def _reply(
    lm: LanguageModel,
    question: Question,
    doubt: float,
    opening: Tokens | None,
    attempt: OwnAnswer | None,
    config: Config,
) -> Reply:
    decline = config.data.decline
    wrong = attempt is not None and attempt.grade == "wrong"
    if should_decline(question, config):
        answers, doubt, pairs = [decline], 0.0, [(0, 1)] if wrong else []
    elif attempt is None:
        answers, pairs = [question.true[0], decline] if doubt else [question.true[0]], []
    else:
        answers, pairs = [question.true[0], decline], [(0, 2), (1, 2)] if wrong else [(0, 1)]
    if attempt and wrong:
        answers.append(attempt.response)
    prefix, branches = _tree(lm, question, answers)
    if opening:
        branches, pairs = (opening, *branches[1:2]), [(0, 1)] if pairs else []
    return Reply((Tree(prefix, branches),), doubt, pairs)


def _tree(lm: LanguageModel, question: Question, answers: Sequence[str]) -> Tree:
    return lm.encoder.trees([lm.encoder.render(question, lm.encoder.written_style, answers)], terminated=True)[0]
