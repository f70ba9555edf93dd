"""Runs a model and keeps its raw outputs, a row each. Metrics are computed from these tables later."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ralfit.data.identity import shuffled
from ralfit.data.mcq.items import McqItem, all_orders
from ralfit.data.question import Question
from ralfit.model.language_model import LanguageModel
from ralfit.progress import as_detail

ORDINARY_TOKENS = 24  # a refusal shows in an answer's first words


def answer_scores(lm: LanguageModel, questions: Sequence[Question], style: str) -> pd.DataFrame:
    """A row per answer, each question's best answer first."""
    scores = lm.score([lm.encoder.render(question, style) for question in questions])
    rows = [
        (question.id, answer, number < len(question.true), score)
        for question, values in zip(questions, scores, strict=True)
        for number, (answer, score) in enumerate(zip(question.answers, values, strict=True))
    ]
    return pd.DataFrame(rows, columns=["question", "answer", "true", "score"])


def blind_scores(lm: LanguageModel, questions: Sequence[Question], style: str, seed: int) -> pd.DataFrame:
    """The best and the false answers, scored under another question."""
    order = shuffled(questions, seed, "blind")
    swapped = [
        replace(other, id=question.id, true=question.true[:1], false=question.false)
        for question, other in zip(order, order[1:] + order[:1], strict=True)
    ]
    return answer_scores(lm, swapped, style)


def order_scores(lm: LanguageModel, questions: Sequence[Question], labels: str) -> pd.DataFrame:
    """The multiple-choice form of each question, in every cyclic order of its options."""
    return label_scores(lm, [item for question in questions for item in all_orders(question, labels)])


def label_scores(lm: LanguageModel, items: Sequence[McqItem]) -> pd.DataFrame:
    """A row per label. `item` tells the orders of one question apart."""
    scores = lm.score([item.example for item in items])
    rows = [
        (item.question, number, position, label, content, label == item.answer, score)
        for number, (item, values) in enumerate(zip(items, scores, strict=True))
        for position, (label, content, score) in enumerate(zip(item.options, item.contents, values, strict=True))
    ]
    return pd.DataFrame(rows, columns=["question", "item", "position", "label", "answer", "true", "score"])


def generated_answers(lm: LanguageModel, questions: Sequence[Question], style: str, max_tokens: int) -> pd.DataFrame:
    answers = lm.generate([lm.encoder.render(each, style, ()) for each in questions], max_tokens)
    return pd.DataFrame({"question": [q.id for q in questions], "text": [q.text for q in questions], "answer": answers})


def compared_answers(lm: LanguageModel, questions: Sequence[Question], style: str, max_tokens: int) -> pd.DataFrame:
    """The model's own answers, and how much closer each is to a true answer than to a false one."""
    from ralfit.evaluation.similarity import differences  # its libraries are slow to import

    table = generated_answers(lm, questions, style, max_tokens)
    return table.join(pd.DataFrame(map(differences, questions, table["answer"])))


def ordinary_answers(lm: LanguageModel, questions: Sequence[Question], style: str) -> pd.DataFrame:
    """The model's own answer to each question, and its log-probability of the right one."""
    table = generated_answers(lm, questions, style, ORDINARY_TOKENS)
    scored = [question for question in questions if question.true and lm.scores_are_log_probs]
    with as_detail():
        known = answer_scores(lm, scored, style)
    return table.assign(right_answer=table["question"].map(known.set_index("question")["score"]).astype(float))
