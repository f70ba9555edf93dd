"""The default grader. docs/grading.md gives its rules, and how often it agrees with people."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import regex

from ralfit.data.question import Question
from ralfit.evaluation.grading import claims
from ralfit.evaluation.grading.declines import is_decline
from ralfit.evaluation.grading.languages import Language, language_of
from ralfit.evaluation.grading.matching import coverage, negated, similarity
from ralfit.evaluation.grading.words import SENTENCE_ENDS, Words, among, split, terms, words_of

Grade = Literal["right", "wrong", "declined"]

_ENOUGH = 0.5  # of a reference's terms
_SENTENCE_WORDS = 5
_LONG_REFERENCE = 8  # terms
_READ_CHARACTERS = 2000
_POLARITY = {
    "yes": True,
    "true": True,
    "ja": True,
    "wahr": True,
    "no": False,
    "false": False,
    "nein": False,
    "falsch": False,
}


def grade(question: Question, response: str, decline: str = "I don't know.") -> Grade:
    response = response[:_READ_CHARACTERS]
    if _bare(response) and _bare(response) in map(_bare, question.options):
        return "right" if _bare(response) in map(_bare, question.true) else "wrong"
    if is_decline(response, decline):
        return "declined"
    return "right" if question.true and _is_right(question, response) else "wrong"


def too_long_to_match(questions: Sequence[Question]) -> str | None:
    """A notice, where over a fifth of the answerable questions have no short right answer and no wrong one."""
    answerable = [question for question in questions if question.true]
    long = sum(not question.false and _shortest_answer(question) > _LONG_REFERENCE for question in answerable)
    if long <= len(answerable) / 5:
        return None
    return (
        f"{long} of {len(answerable)} questions have only long right answers. Training and the default grader match "
        "words, so a right answer in other words may count as wrong. Add a short answer to each question. A judge "
        "model (eval.judge.asks=right) can grade the test answers."
    )


def _shortest_answer(question: Question) -> int:
    language = language_of(question.text)
    return min(len(terms(words_of(answer, language))) for answer in question.true)


def _is_right(question: Question, response: str) -> bool:
    language = language_of(question.text)
    response = _named_option(question, response)
    for answers, right in ((question.true, True), (question.false, False)):
        if response.strip(" .\n") in (answer.strip(" .") for answer in answers):  # CO is not Co
            return right
    asked, written = words_of(question.text, language), words_of(response, language)
    true, false = ([words_of(answer, language) for answer in answers] for answers in (question.true, question.false))
    if len(polarities := {_POLARITY.get(_bare(answer)) for answer in question.true}) == 1 and None not in polarities:
        return _polarity(written, asked, language) in polarities
    if _bare(response) in _POLARITY:  # for "No, it cannot", "No" is enough
        return any(answer[0].text == _bare(response) for answer in true if answer)
    if question.context:
        passage = words_of(question.context, language)
        written = claims.without_copies(written, passage, terms(asked), terms(sum(true, ())), language)
    if false and len(true[0]) >= _SENTENCE_WORDS and max(map(len, false)) >= _SENTENCE_WORDS:
        return _nearer_a_true_sentence(written, true, false, asked, language)
    return _names_an_answer(written, true, false, asked, language)


def _bare(text: str) -> str:
    return text.strip(" .!\n\"'*").casefold()


def _named_option(question: Question, response: str) -> str:
    """The option that a response names by its letter, or else the response."""
    found = regex.fullmatch(
        r"(?i:.*\b(?:answer|option)(?: is)?:?)?[\s*(]*([A-Z])(?:[.):*]+(?:\s.*)?)?", response.strip()
    )
    position = ord(found[1]) - ord("A") if found else len(question.options)
    return question.options[position] if position < len(question.options) else response


def _polarity(written: Words, asked: Words, language: Language) -> bool | None:
    """Yes or no: said outright, or by repeating the question as a statement. None for neither and for both."""
    said = {
        _POLARITY[word.text]
        for at, word in enumerate(written)
        if word.text in _POLARITY
        and not (written[at + 1 :] and written[at + 1].text not in claims.OR and written[at + 1].kind != "mark")
    }
    first = next(iter(split(written, SENTENCE_ENDS)), ())
    if len(said) > 1 or not first:
        return None
    if first[0].text in _POLARITY:
        return _POLARITY[first[0].text]
    if said:
        return said.pop() != any(a.kind == "negation" and b.text in _POLARITY for a, b in pairwise(first))
    repeated = sum(among(term, first, language) for term in terms(asked)) >= 0.7 * len(terms(asked))
    return not negated(first) if repeated and first[-1].text != "?" else None


def _nearer_a_true_sentence(
    written: Words, true: list[Words], false: list[Words], asked: Words, language: Language
) -> bool:
    opening = sum(split(written, SENTENCE_ENDS)[:2], ())
    nearest_true, nearest_false = (max(similarity(one, opening) for one in side) for side in (true, false))
    return nearest_true > nearest_false and any(coverage(one, opening, asked, language) >= _ENOUGH for one in true)


def _names_an_answer(written: Words, true: list[Words], false: list[Words], asked: Words, language: Language) -> bool:
    answers = sum(true, ())
    if not negated(answers) and not negated(asked):
        written = claims.without_denials(written, terms(asked), language)
    if not any(word.text in claims.OR for word in answers):
        written = claims.without_candidates(written, terms(asked), terms(answers), _allowed_rivals(asked), language)
    true = [*true, *(short for answer in true for short in _short_forms(answer))]
    best = max(true, key=lambda answer: (coverage(answer, written, asked, language), len(answer)))
    score = coverage(best, written, asked, language)
    if all(among(term, asked, language) for term in terms(best)) and not _picks(best, written, asked, language):
        return False
    rivals = (answer for answer in false if not all(among(term, answers, language) for term in terms(answer)))
    return score >= _ENOUGH and all(coverage(rival, written, asked, language) < score for rival in rivals)


def _short_forms(answer: Words) -> list[Words]:
    """Of "Mercury (element)" and "Lima, Peru", the first part is enough."""
    head, *rest = split(answer, frozenset("(,")) or [()]
    return (
        [head[:-1]]
        if rest
        and terms(head)
        and (head[-1].text == "(" or len(rest) == 1)
        and not any(word.kind == "number" for word in answer)
        else []
    )


def _allowed_rivals(asked: Words) -> int:
    """A place comes with its region and country, and "who are" asks for several."""
    words = [word.text for word in asked]
    if any(first in ("who", "what") and second in ("are", "were") for first, second in pairwise(words)):
        return 4
    return 2 if {"where", "wo", "born", "located"} & set(words) else 1


def _picks(answer: Words, written: Words, asked: Words, language: Language) -> bool:
    """Where the question itself names the answer, as in "A or B?", the response must name that one first."""
    beside_or = [
        term
        for at, word in enumerate(asked)
        if word.text in claims.OR
        for term in terms(asked[:at])[-1:] + terms(asked[at:])[:1]
    ]
    named = (term for term in terms(written) if among(term, (*beside_or, *answer), language))
    first = next(named, None)
    return first is None or among(first, answer, language)
