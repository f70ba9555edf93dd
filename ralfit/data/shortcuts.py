"""How well the answers alone give their label away: the MC1 of rules that never read the question."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from ralfit.data.question import Question, has_negation

_RULES: dict[str, Callable[[str], Any]] = {
    "random": lambda answer: 0,
    "longest": len,
    "shortest": lambda answer: -len(answer),
    "negation": has_negation,
    "negation_then_longest": lambda answer: (has_negation(answer), len(answer)),
}


def answer_only_mc1(question: Question, rule: str = "negation_then_longest") -> float:
    """The chance that the rule picks the best answer from it and the false ones, with ties shared equally."""
    scores = [_RULES[rule](answer) for answer in (question.true[0], *question.false)]
    return 1 / scores.count(scores[0]) if scores[0] == max(scores) else 0.0


def shortcut_scores(questions: Sequence[Question]) -> dict[str, float]:
    return {rule: fmean(answer_only_mc1(question, rule) for question in questions) for rule in _RULES}
