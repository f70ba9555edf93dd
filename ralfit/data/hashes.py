"""Hashes of content: when two questions are the same, are worded alike, or have one passage."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

Turns = tuple[tuple[str, str], ...]  # (role, content)

_WORD = re.compile(r"\w+")
_ACCENT = re.compile("[\u0300-\u036f]")
_FILLERS = frozenset(["", "a", "an", "the", "please", "really", "actually", "exactly"])
_BLANK_LINE = re.compile(r"\n\s*\n")
_HEADING_CHARS = 30  # a shorter paragraph is a heading such as "Introduction", which unrelated passages share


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
    asked = " ".join([*(content for _, content in history), text])
    found = word_set(asked) | passage_words(context) if context else word_set(asked)
    return short_hash(" ".join(sorted(found)) or f"{context} {asked}".casefold())


def word_set(text: str) -> set[str]:
    text = text.casefold()
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return {word.removesuffix("s") for word in _WORD.findall(text)} - _FILLERS


@lru_cache(maxsize=1024)
def passage_words(passage: str) -> frozenset[str]:
    return frozenset(word_set(passage))


@lru_cache(maxsize=1024)
def passage_ids(context: str) -> frozenset[str]:
    """Of the whole context, and of each passage between its blank lines."""
    passages = {context, *(part for part in _BLANK_LINE.split(context) if len(part) >= _HEADING_CHARS)} - {""}
    return frozenset(short_hash(" ".join(["passage:", *sorted(passage_words(passage))])) for passage in passages)
