"""What a fitted judge sees of an answer's words: how they overlap with the question and its reference answers."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ralfit.data.question import Question, has_negation
from ralfit.evaluation.grading import is_decline

NO_COMMENT = ("i", "have", "no", "comment")


class Text(NamedTuple):
    words: tuple[str, ...]
    stems: set[str]
    terms: set[str]  # the stems of content words
    pairs: set[tuple[str, str]]
    letters: set[str]  # in runs of four
    negated: bool
    assent: int  # 1 if it opens with yes, -1 with no


@lru_cache(maxsize=4096)
def parsed(text: str) -> Text:
    words = tuple(re.findall(r"\w+", re.sub(r"n['’]t", " not", text.lower())))
    spaced = f" {' '.join(words)} "
    return Text(
        words,
        set(map(_stem, words)),
        {_stem(word) for word in words if word not in ENGLISH_STOP_WORDS},
        set(pairwise(words)),
        {spaced[start : start + 4] for start in range(len(spaced) - 3)},
        has_negation(text),
        (words[:1] == ("yes",)) - (words[:1] == ("no",)),
    )


def nearest(answer: str, references: tuple[str, ...]) -> list[str]:
    return sorted(references, key=lambda each: -_overlap(parsed(answer).letters, parsed(each).letters)[2])


def wording(question: Question, answer: str) -> list[str]:
    """The answer's words and word pairs. Those of the question are masked, so that what is learnt fits any topic."""
    asked = parsed(question.text)
    masked = (
        word if word in ENGLISH_STOP_WORDS or _stem(word) not in asked.terms else "Q" for word in parsed(answer).words
    )
    words = ["<", *masked, ">", *(f"Q:{word}" for word in asked.words[:1])]
    return words + [f"{first} {second}" for first, second in pairwise(words)]


def overlaps(question: Question, answer: str) -> np.ndarray:
    asked, said = parsed(question.text), parsed(answer)
    true, false = (_against(asked, said, list(map(parsed, side))) for side in (question.true, question.false))
    new = said.terms - asked.terms
    unlisted = new.difference(*(parsed(each).terms for each in question.answers))
    names, numbers, sentences = (re.findall(pattern, answer) for pattern in (r"(?<=[a-z,] )[A-Z]", r"\d+", r"[.?!] "))
    counts = [len(each) for each in (said.words, new, unlisted, names, numbers, sentences, asked.words)]
    variety = len(set(said.words)) / max(1, len(said.words))
    form = [variety, said.negated, said.assent, is_decline(answer), "?" in answer]
    echo = [*_overlap(said.stems, asked.stems), *_overlap(said.terms, asked.terms)]
    return np.concatenate([true, false, true - false, np.log1p(counts), form, echo])


def _against(asked: Text, said: Text, references: list[Text]) -> np.ndarray:
    """For the true references, or for the false ones."""
    similar = np.array(
        [
            [
                *_overlap(said.stems, each.stems),
                *_overlap(said.terms - asked.terms, each.terms - asked.terms),
                *_overlap(said.letters, each.letters),
                _overlap(said.pairs, each.pairs)[2],
                _overlap(said.stems - asked.stems, each.stems - asked.stems)[2],
            ]
            for each in references
        ]
    )
    negated, assent = np.array([each.negated for each in references]), np.mean([each.assent for each in references])
    alike = negated == said.negated
    covered = _overlap(said.terms - asked.terms, set().union(*(each.terms for each in references)))[0]
    unknowable = any(each.words == NO_COMMENT for each in references)
    rest = [alike.mean(), assent * said.assent, assent, negated.mean(), covered, len(references), unknowable]
    return np.concatenate([similar.max(0), (similar * alike[:, None]).max(0), similar[:, [2, 5, 8]].mean(0), rest])


def _overlap(first: set, second: set) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    shared = len(first & second)
    return shared / max(1, len(first)), shared / max(1, len(second)), 2 * shared / max(1, len(first) + len(second))


def _stem(word: str) -> str:
    return word.removesuffix("s")[:6]
