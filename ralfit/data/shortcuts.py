"""How well the answers alone give their label away: the MC1 of rules that never read the question."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from heapq import nsmallest
from statistics import fmean
from typing import Any, NamedTuple

from ralfit.data.question import Question, has_negation

NEARLY_SOLVED, MIN_QUESTIONS = 0.85, 20  # among fewer questions, some rule does that well by luck
_MARKER_SAMPLE = 2000  # questions among which a telling word is looked for
_TOKEN = re.compile(r"\w+|\S")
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
    "capital": Rule("an answer that starts with a capital", lambda answer: answer[:1].isupper()),
    "no_capital": Rule("an answer that does not start with a capital", lambda answer: not answer[:1].isupper()),
}


@lru_cache(maxsize=64)
def _rule(name: str) -> Rule:
    """A rule that is found in the data is named by its kind and its text, as in `with:indeed`."""
    kind, _, text = name.partition(":")
    match kind:
        case "always":
            return Rule(f"the answer {text!r} wherever it is offered", text.__eq__)
        case "with":
            return Rule(f"an answer with {text!r} in it", lambda answer: text in _tokens(answer))
        case "without":
            return Rule(f"an answer without {text!r} in it", lambda answer: text not in _tokens(answer))
    return _RULES[kind]


def _tokens(answer: str) -> set[str]:
    return set(_TOKEN.findall(answer.casefold()))


def _markers(questions: Sequence[Question]) -> list[str]:
    """The rule for the word or sign that most often sets the best answer apart, if it does so in half the questions."""
    sample, counts = nsmallest(_MARKER_SAMPLE, questions, key=lambda question: question.id), Counter[str]()
    for question in sample:
        best, false = _tokens(question.true[0]), list(map(_tokens, question.false))
        counts.update(f"with:{token}" for token in sorted(best.difference(*false)))
        counts.update(f"without:{token}" for token in sorted(set.intersection(*false) - best))
    return [rule for rule, count in counts.most_common(1) if count > max(1, len(sample) / 2)]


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
    rules = [*_RULES, *[f"always:{commonest}"] * (count > 1), *_markers(questions)]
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
