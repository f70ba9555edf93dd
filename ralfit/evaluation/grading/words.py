"""Text as words that compare equal whatever their case, accents, inflection or way of writing a number."""

import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

import regex
import snowballstemmer
from text_to_num import alpha2digit

from ralfit.evaluation.grading.languages import Language

Kind = Literal["content", "number", "function", "negation", "mark"]

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # each character counts as a word
_TOKEN = regex.compile(
    rf"""(?P<number>(?:(?<![\w)])-)?(?:\d{{1,3}}(?:[,.\ ]\d{{3}})+(?!\d)|\d+)(?:[.,]\d+(?![.,]?\d))?)
        (?:st|nd|rd|th|'?s)?\b
    |(?P<number>\d+)
    |(?P<word>{UNSPACED}|[[\p{{L}}\p{{M}}]--{UNSPACED}]+(?:\+\+|\#)?)
    |[.!?](?=\s|$|\p{{Lu}}\p{{Ll}})|[。,、;:()\n/]""",
    regex.VERBOSE | regex.VERSION1,
)
_REWRITES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[’‘`´]", "'"),
        (r"−", "-"),
        (r"(?<=\p{Ll})(?=\p{Lu}\p{Ll})", " "),
        (r"(?<=\p{L} \d\d?(?:st|nd|rd|th)?),(?= \d{4})", ""),  # the comma of a date
        (r"(?<=\p{L}{2})tre(?=s?\b)", "ter"),  # British spellings
        (r"(?<=\p{L}{3})our(?=s?\b)", "or"),
        (r"&", " and "),
        (r"%", " percent "),
        (r"(?i)\b(?:per cent|prozent)\b", "percent"),
        (r"(?i)\bcan't", "can not"),
        (r"(?i)\bwon't", "will not"),
        (r"(?i)n't\b", " not"),
        (r"(?i)(?<=\p{L})'(?:s|re|m|ve|d|ll)\b", ""),
        (r"(?i)\bno[ -]one\b", "nobody"),
        (r"(?i)\bnot only\b|\bnone other than\b|\bnicht nur\b|\bone of\b|\bno\. ?(?=\d)", ""),
        (r"(?i)\b(thousand|million),(?= \w+ hundred)", r"\1"),
        (r"(?m)^ *(?:\d{1,2}[.)]|[-*•]) +(?=\S.*\n *(?:\d{1,2}[.)]|[-*•]) )|(?<=\n *)(?:\d{1,2}[.)]|[-*•]) +", ""),
        (r"(?<=\b\p{Lu}\.)(\p{Lu})\.|(?<=\b)(\p{Lu})\.(?=\p{Lu}\.)", r"\1\2"),  # U.S. is US
        (r"\b(\p{Lu}|Mr|Mrs|Ms|Dr|St|Mt|Jr|Sr|vs|ca|bzw)\.(?= ?\p{L})", r"\1 "),  # no sentence ends here
        (r"(?<=\p{L} )A\b(?! \p{Lu})|\bA(?=\W*$)", "Ä"),  # vitamin A: a letter, which no article may match
        (r"\b(1\d|20)(\d\d) ?[-–] ?(\d\d)\b(?!-)", r"\1\2-\1\3"),  # 1939-45
    ]
]
_ROMAN = [
    tens + ones for tens in ("", "X", "XX") for ones in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
][1:]
_REGNAL_NUMBER = regex.compile(
    rf"(?<=\p{{Lu}}\p{{Ll}}+ (?:the )?)(?:{'|'.join(_ROMAN)})\b(?! (?:think|believe|am|do)\b)"
)
_SCALES = {"1000": 3, "1000000": 6, "1000000000": 9, "1000000000000": 12}
SENTENCE_ENDS = frozenset(".!?。\n")


class Word(NamedTuple):
    key: str  # what is compared
    text: str  # in lower case
    kind: Kind
    capitalised: bool = False

    @property
    def is_term(self) -> bool:
        return self.kind in ("content", "number")


Words = tuple[Word, ...]


@lru_cache(maxsize=4096)
def words_of(text: str, language: Language) -> Words:
    # NFKC would turn a footnote's mark into one more digit of the number before it.
    text = unicodedata.normalize("NFKC", regex.sub(r"[⁰¹²³⁴-⁹]+|\[\^?\d+\^?\]", " ", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _REGNAL_NUMBER.sub(lambda numeral: str(_ROMAN.index(numeral[0]) + 1), text)
    text = alpha2digit(regex.sub(language.articles_like_numbers, "das", text), language.code, 0)
    if language.code == "de":
        text = regex.sub(r"\b(\d\d?)\.(?= \p{L})", r"\1", text)  # an ordinal's stop ends no sentence
    words: list[Word] = []
    for token in _TOKEN.finditer(text):
        if token["word"]:
            words.append(_word(token["word"], language))
        elif not token["number"]:
            words.append(Word(token[0], token[0], "mark"))
        elif token["number"] in _SCALES and words and words[-1].kind == "number":
            words[-1] = _number(Decimal(words[-1].key).scaleb(_SCALES[token["number"]]))
        else:
            words.append(_number(_value(token["number"], language)))
    return tuple(words)


def terms(words: Words) -> Words:
    return tuple(word for word in words if word.is_term)


def split(words: Words, separators: frozenset[str]) -> list[Words]:
    parts: list[list[Word]] = [[]]
    for word in words:
        parts[-1].append(word)
        if word.text in separators:
            parts.append([])
    return [tuple(part) for part in parts if any(word.kind != "mark" for word in part)]


def same(wanted: Word, written: Word, language: Language) -> bool:
    if wanted.key == written.key:
        return written.kind != "function" or wanted.kind == "function"
    if wanted.kind != "content" or written.kind != "content":
        return False
    short, long = sorted((wanted.key, written.key), key=len)
    if language.joins_compounds and len(wanted.key) >= 4 and len(written.key) >= len(wanted.key) + 4:
        return written.key.startswith(wanted.key) or written.key.endswith(wanted.key)
    if not short.isascii():  # no stemmer for this script: allow another ending
        return len(short) >= 4 and long.startswith(short[:-1]) and len(long) - len(short) <= 2
    # Shorter stems than these would make Niger into Nigeria, and chloride into chlorine.
    return (len(short) >= 6 and long.startswith(short) and len(long) - len(short) <= 3) or short[:8] == long[:8]


def among(word: Word, words: Words, language: Language) -> bool:
    return any(same(word, other, language) for other in words)


@lru_cache(maxsize=65536)
def _word(written: str, language: Language) -> Word:
    text, capitalised = written.casefold(), written[0].isupper()
    if text in language.negations:
        return Word(text, text, "negation", capitalised)
    if text in language.function_words and not (written.isupper() and len(written) > 1):
        return Word(text, text, "function", capitalised)
    plain = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFD", text))
    stem = snowballstemmer.stemmer(language.name).stemWord(unicodedata.normalize("NFC", plain))
    return Word(stem, text, "content", capitalised)


def _value(written: str, language: Language) -> Decimal:
    decimal_mark = "," if language.code == "de" else "."
    whole, *fraction = regex.split(r"[.,](?!\d{3}\b)(?=\d+$)|" + regex.escape(decimal_mark) + r"(?=\d+$)", written)
    return Decimal(".".join([regex.sub(r"[., ]", "", whole), *fraction]))


def _number(value: Decimal) -> Word:
    text = format(value.normalize(), "f")
    return Word(text, text, "number")
