"""When two questions are the same (one id) or near-duplicates (one group). Both depend on content alone."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

from ralfit.data.question import Question, Turns

_WORD = re.compile(r"\w+")
_ACCENT = re.compile("[\u0300-\u036f]")
_FILLERS = frozenset(["", "a", "an", "the", "please", "really", "actually", "exactly"])


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def question_id(
    text: str, context: str = "", system: str = "", history: Turns = (), options: Iterable[str] = ()
) -> str:
    """Listed options count, in any order: exams ask "Which of these is true?" many times over."""
    parts = [text, context, system, *map(":".join, history), *sorted(options)]
    return short_hash(" ".join("\0".join(parts).split()))


def group_id(text: str, context: str = "", history: Turns = ()) -> str:
    """Equal for questions that differ only in case, accents, punctuation, word order, plurals or filler words.

    A normal form, unlike a similarity threshold, takes linear time, does not depend on the other questions, and cannot
    chain a family of templated questions into one group too large to split.
    """
    whole = " ".join([context, *(content for _, content in history), text]).casefold()
    if not whole.isascii():
        whole = _ACCENT.sub("", unicodedata.normalize("NFKD", whole))
    words = {word.removesuffix("s") for word in _WORD.findall(whole)} - _FILLERS
    return short_hash(" ".join(sorted(words)) or whole)


def overlapping(questions: Iterable[Question], others: Iterable[Question]) -> set[str]:
    """The ids of those `questions` that repeat, or nearly repeat, one of `others`."""
    groups = {other.group for other in others}
    return {question.id for question in questions if question.group in groups}


def shuffled(questions: Iterable[Question], seed: int, purpose: str) -> list[Question]:
    """A seeded order that is the same whatever the source's order, and independent between purposes."""
    return sorted(questions, key=lambda question: short_hash(f"{purpose} {seed} {question.id}"))
