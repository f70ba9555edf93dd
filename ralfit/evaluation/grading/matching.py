"""How much of one reference answer a response holds."""

from itertools import pairwise
from typing import NamedTuple

import regex

from ralfit.evaluation.grading.languages import Language
from ralfit.evaluation.grading.words import UNSPACED, Word, Words, among, same, terms

_LONGEST_NAME = 3  # terms


class Date(NamedTuple):
    year: str | None
    month: int | None
    day: str | None


def coverage(reference: Words, response: Words, asked: Words, language: Language) -> float:
    """The share of the reference's terms that the response has, leaving out the question's. 0 for a near miss."""
    wanted = terms(reference)
    if not wanted:  # "The Who"
        return float(_spelling(reference) != "" and _has_spelling(_spelling(reference), response))
    if (dates := _dates(reference, language)) and any(date.month for date in dates):
        return float(any(_agree(date, given) for date in dates for given in _dates(response, language)))
    wanted = tuple(term for term in wanted if not among(term, asked, language)) or wanted
    found = [term for term in wanted if among(term, response, language)]
    if len(found) == len(wanted):
        return 1.0
    if not any(term.kind == "number" for term in wanted) and _has_spelling(_spelling(terms(reference)), response):
        return 1.0
    if any(term.kind == "number" for term in wanted) and not any(term.kind == "number" for term in found):
        return 0.0
    if regex.match(UNSPACED, wanted[0].text) and len(found) < 0.75 * len(wanted):
        return 0.0
    if len(terms(reference)) <= _LONGEST_NAME and _replaced(reference, response, asked, language):
        return 0.0
    if any(term.kind == "number" for term in found) and len(wanted) <= _LONGEST_NAME:
        return max(0.5, len(found) / len(wanted))  # a number without its unit
    return len(found) / len(wanted)


def _replaced(reference: Words, response: Words, asked: Words, language: Language) -> bool:
    """Whether each partial mention has another word in the place of a missing one: George Bush, not Washington."""

    def differs(missing: Word, written: Word) -> bool:
        return (
            missing.kind == written.kind
            and missing.is_term
            and not among(missing, response, language)
            and not among(written, reference + asked, language)
            and (written.capitalised or not missing.capitalised)
            and not (missing.kind == "content" and missing.text[0] == written.text[0] and _short_form(missing, written))
        )

    starts = {
        at - position
        for at, written in enumerate(response)
        for position, term in enumerate(reference)
        if term.is_term and same(term, written, language) and not among(term, asked, language)
    }
    return all(
        any(differs(term, response[at]) for at, term in enumerate(reference, start) if 0 <= at < len(response))
        for start in starts
    )


def _short_form(first: Word, second: Word) -> bool:
    """An initial, a pet name or another spelling of a name."""
    return min(len(first.text), len(second.text)) <= 3 or (first.capitalised and first.text[:3] == second.text[:3])


def _spelling(words: Words) -> str:
    return "".join(word.text for word in words if word.kind != "mark")


def _has_spelling(spelling: str, response: Words) -> bool:
    """Whatever the spaces and hyphens: "mini-game" is "minigame"."""
    return any(
        _spelling(response[start:end]) == spelling
        for start, word in enumerate(response)
        if spelling.startswith(word.text)
        for end in range(start + 1, start + 8)
    )


def _dates(words: Words, language: Language) -> list[Date]:
    words = tuple(word for word in words if word.text not in (",", "of", "the", "."))
    shape = "".join(_date_part(word, language) for word in words)
    dates = []
    for found in regex.finditer(
        r"(?P<y>y)(?P<m>d)(?P<d>d)(?!m)|(?:(?P<d>d)+(?P<m>m)|(?P<m>m)(?P<d>d)*)(?P<y>y)?|(?P<y>y)", shape
    ):
        year, month = (words[found.start(part)].text if found[part] else None for part in "ym")
        number = None if month is None else int(month) if month.isdigit() else _month(month, language)
        dates += [Date(year, number, day) for day in [words[at].text for at in found.starts("d")] or [None]]
    return dates


def _date_part(word: Word, language: Language) -> str:
    if word.kind == "number" and word.text.isdigit():
        return "d" if int(word.text) <= 31 else "y"
    return "m" if _month(word.text, language) else "-"


def _month(text: str, language: Language) -> int | None:
    return next((i for i, month in enumerate(language.months, 1) if text in (month, month[:3])), None)


def _agree(wanted: Date, given: Date) -> bool:
    """A date may be less exact than the reference, but may not differ from it."""
    if any(first and second and first != second for first, second in zip(wanted, given, strict=True)):
        return False
    return bool(wanted.year and given.year) or (given.month == wanted.month and (given.day or None) == wanted.day)


def similarity(reference: Words, response: Words) -> float:
    """For whole sentences: the F1 of shared words and word pairs, halved where just one of the two has a negation."""
    first, second = _features(reference), _features(response)
    shared = 2 * len(first & second) / max(1, len(first) + len(second))
    return shared if negated(reference) == negated(response) else shared / 2


def negated(words: Words) -> bool:
    return any(word.kind == "negation" for word in words)


def _features(words: Words) -> set[str | tuple[str, str]]:
    keys = [word.key for word in words if word.kind != "mark"]
    return {*(word.key for word in words if word.is_term or word.text in ("yes", "no")), *pairwise(keys)}
