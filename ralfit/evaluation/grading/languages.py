"""What the grader knows of English and German. Other languages are matched word for word, under the English rules."""

from collections.abc import Iterable
from dataclasses import dataclass

import regex


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    name: str
    function_words: frozenset[str]  # they never make an answer right or wrong
    negations: frozenset[str]
    months: tuple[str, ...]
    articles_like_numbers: str = "(?!)"  # a pattern
    joins_compounds: bool = False


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ENGLISH = Language(
    "en",
    "english",
    word_set(
        """a an the of in on at to for from by with about as into onto over under between during through after before
        and or but if than then that this these those there here it its he him his she her they them their we our you
        your i me my is are was were be been being am has have had do does did will would can could should might must
        what which who whom whose when where why how many much also some any such very so just both either each s
        called known named name answer according approximately around roughly maybe perhaps probably possibly think
        believe"""
    ),
    word_set("no not never neither nor none nothing nobody cannot"),
    tuple("january february march april may june july august september october november december".split()),  # noqa: SIM905
)
GERMAN = Language(
    "de",
    "german",
    word_set(
        """der die das des dem den ein eine einer eines einem einen und oder aber als wie wenn dass ob von vom zu zum
        zur in im an am auf aus bei beim mit nach seit für über unter durch gegen um vor zwischen es er sie ich wir ihr
        ihre ihren ihrer sein seine seinen seiner sich man ist sind war waren wird werden wurde wurden hat haben hatte
        hatten kann können was wer wen wem wessen wann wo warum welche welcher welches welchen welchem viele viel auch
        dies diese dieser dieses diesem so etwa ungefähr rund antwort lautet laut heisst vielleicht vermutlich
        wahrscheinlich glaube denke"""
    ),
    word_set("nein nicht nichts nie niemals niemand kein keine keinen keiner keinem keines weder"),
    tuple("januar februar märz april mai juni juli august september oktober november dezember".split()),  # noqa: SIM905
    articles_like_numbers=r"\b[Ee]in(?:e[mnrs]?)?\b(?! (?:Million|Milliarde))",
    joins_compounds=True,
)

# Words that are common in English and are no common word of its neighbours.
_ONLY_ENGLISH = word_set("the of and is are what which who when where why how did does you it that this with from were")
_ONLY_GERMAN = GERMAN.function_words - ENGLISH.function_words - word_set("man war hat")
_ENGLISH_SHARE = 0.08  # English questions and prose have about three times as many


def _plain_words(text: str) -> list[str]:
    return regex.findall(r"\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Latin}+|[\p{L}\p{M}]+", text.casefold())


def language_of(text: str) -> Language:
    words = _plain_words(text)
    english = sum(word in _ONLY_ENGLISH for word in words)
    return GERMAN if sum(word in _ONLY_GERMAN for word in words) > english else ENGLISH


def language_is_english(texts: Iterable[str]) -> bool:
    """Whether the texts, taken together, are English. Give it questions: bare answers are too short to tell."""
    words = [word for text in texts for word in _plain_words(text)]
    return sum(word in _ONLY_ENGLISH for word in words) >= _ENGLISH_SHARE * len(words)


def knows_declines(questions: Iterable[str]) -> bool:
    """Whether these are English or German, the languages in which a decline is recognised in any wording."""
    words = [word for text in questions for word in _plain_words(text)]
    return sum(word in _ONLY_ENGLISH or word in _ONLY_GERMAN for word in words) >= _ENGLISH_SHARE * len(words)
