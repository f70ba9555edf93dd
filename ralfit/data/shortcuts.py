"""How well the answers alone give their label away: the MC1 of rules that never read the question."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from ralfit.data.question import Question, has_negation

NEARLY_SOLVED, MIN_QUESTIONS = 0.85, 20  # among fewer questions, some rule does that well by luck
_ALWAYS = "always:"  # followed by an answer's text
_negated = lru_cache(maxsize=256)(has_negation)  # three rules ask it of each answer


class Rule(NamedTuple):
    picks: str
    score: Callable[[str], Any]  # the answer with the highest is picked


_RULES = {
    "random": Rule("an answer at random", lambda answer: 0),
    "longest": Rule("the longest answer", len),
    "shortest": Rule("the shortest answer", lambda answer: -len(answer)),
    "negation": Rule("an answer with a negation", _negated),
    "no_negation": Rule("an answer without a negation", lambda answer: not _negated(answer)),
    "negation_then_longest": Rule(
        "an answer with a negation, and then the longest", lambda answer: (_negated(answer), len(answer))
    ),
    "final_stop": Rule("an answer that ends in a full stop", lambda answer: answer.endswith(".")),
    "no_final_stop": Rule("an answer that does not end in a full stop", lambda answer: not answer.endswith(".")),
}


@lru_cache(maxsize=64)
def _rule(name: str) -> Rule:
    text = name.removeprefix(_ALWAYS)
    return _RULES[name] if name == text else Rule(f"the answer {text!r} wherever it is offered", text.__eq__)


def describe(rule: str) -> str:
    """A phrase such as "pick the shortest answer"."""
    return f"pick {_rule(rule).picks}"


def answer_only_mc1(question: Question, rule: str) -> float:
    """The chance that the rule picks the best answer from it and the false ones, with ties shared equally.

    NaN for a question that lacks true or false answers.
    """
    if not question.has_choice:
        return math.nan
    scores = list(map(_rule(rule).score, (question.true[0], *question.false)))
    return 1 / scores.count(scores[0]) if scores[0] == max(scores) else 0.0


def shortcut_scores(questions: Sequence[Question]) -> dict[str, float]:
    """Each rule's mean MC1 over the questions that have true and false answers. Empty if none has."""
    questions = [question for question in questions if question.has_choice]
    if not questions:
        return {}
    [(commonest, count)] = Counter(question.true[0] for question in questions).most_common(1)
    rules = [*_RULES, _ALWAYS + commonest] if count > 1 else _RULES
    scores = [[answer_only_mc1(question, rule) for rule in rules] for question in questions]
    return dict(zip(rules, map(fmean, zip(*scores, strict=True)), strict=True))


def best_rule(questions: Sequence[Question]) -> str:
    """Choose it on the training questions, and score it on the test questions."""
    return _strongest(shortcut_scores(questions))


def warning(questions: Sequence[Question], scores: dict[str, float] | None = None) -> str | None:
    """A sentence if a rule nearly solves these questions. `scores` saves computing `shortcut_scores` again."""
    scores = scores or shortcut_scores(questions)
    rule = _strongest(scores)
    if sum(question.has_choice for question in questions) < MIN_QUESTIONS or scores[rule] < NEARLY_SOLVED:
        return None
    return (
        f'The answers give their labels away: the rule "{describe(rule)}" scores MC1 {100 * scores[rule]:.1f} without '
        "reading the question. A model can learn that instead of the facts, so write the wrong answers in the style "
        "of the right ones, or leave them out."
    )


def _strongest(scores: dict[str, float]) -> str:
    return max(scores, key=scores.__getitem__, default="random")
