"""What a response puts forward as its answer: not what it copies, denies or offers among other candidates."""

from itertools import groupby, pairwise, starmap

from ralfit.evaluation.grading.languages import Language
from ralfit.evaluation.grading.words import SENTENCE_ENDS, Word, Words, among, split, terms

_TURNS = frozenset(["but", "rather", "instead", "because", "sondern", "aber"])
_CLAUSE_ENDS = SENTENCE_ENDS | _TURNS | frozenset(",;:()")
OR = frozenset(["or", "oder", "或"])
_ITEM_ENDS = SENTENCE_ENDS | OR | frozenset([",", "、", ";", ":", "/", "and", "und"])
_COPIED_SHARE = 0.8  # of a sentence's word pairs
_ADDRESSED_SHARE = 0.3  # of the question's terms
_LONGEST_QUOTE = 45  # terms
_LONGEST_ITEM = 4  # terms
_LISTED_SHARE = 0.6
_ASIDES = frozenset(["which", "who", "whose", "where", "with", "as", "also", "known", "is", "was", "including"])


def without_copies(response: Words, passage: Words, asked: Words, answers: Words, language: Language) -> Words:
    """Leaves out the sentences that are copied from the passage, unless just one is and it addresses the question."""
    known = _pairs(passage)
    sentences = split(response, SENTENCE_ENDS)
    copies = [
        sentence
        for sentence in sentences
        if len(pairs := _pairs(sentence)) >= 2
        and len(pairs & known) >= _COPIED_SHARE * len(pairs)
        and not all(among(term, answers, language) for term in terms(sentence))
    ]
    if len(copies) == 1:
        quoted = terms(copies[0])
        added = [term for term in quoted if not among(term, asked + answers, language)]
        addressed = sum(among(term, quoted, language) for term in asked) >= _ADDRESSED_SHARE * len(asked)
        if len(added) <= 6 or (addressed and len(quoted) <= _LONGEST_QUOTE):
            return response
    return tuple(word for sentence in sentences if sentence not in copies for word in sentence)


def without_denials(response: Words, asked: Words, language: Language) -> Words:
    """Leaves out Paris from "It is not Paris" and from "Paris is not the capital"."""
    kept: list[Word] = []
    for clause in split(response, _CLAUSE_ENDS):
        at = next((i for i, word in enumerate(clause) if _denies(word, i)), None)
        if at is None:
            kept += clause
        elif any(not among(term, asked, language) and term.text not in _VERDICTS for term in terms(clause[at:])):
            kept += [*clause[:at], Word(",", ",", "mark")]
    return tuple(kept)


_VERDICTS = frozenset(["right", "correct", "true", "richtig"])


def _denies(word: Word, position: int) -> bool:
    return word.kind == "negation" and (position == 0 or not word.capitalised)  # a title's "Not" denies nothing


def without_candidates(response: Words, asked: Words, answers: Words, most: int, language: Language) -> Words:
    """Leaves out each "this or that", and each list that names more than `most` things that are no answer.

    Prose has lists for other reasons, so a list counts only where it makes up most of what the response adds.
    """

    def new(words: Words) -> Words:
        return tuple(term for term in terms(words) if not among(term, asked, language))

    def is_item(words: Words) -> bool:
        return len(new(words)) <= _LONGEST_ITEM and words[0].text not in _ASIDES and words[-1].text != ":"

    def is_rival(item: Words) -> bool:
        return bool(new(item)) and not any(among(term, answers, language) for term in new(item))

    def hedges(first: Words, second: Words) -> bool:
        return first[-1].text in OR and bool(new(first) and new(second)) and is_rival(first) != is_rival(second)

    kept: list[Word] = []
    for listed, group in groupby(split(response, _ITEM_ENDS), is_item):
        items = list(group)
        run = sum(items, ())
        several = sum(map(is_rival, items)) > most or any(starmap(hedges, pairwise(items)))
        if not (listed and several and len(new(run)) >= _LISTED_SHARE * len(new(response))):
            kept += run
    return tuple(kept)


def _pairs(words: Words) -> set[tuple[str, str]]:
    return set(pairwise(word.key for word in words if word.kind != "mark"))
