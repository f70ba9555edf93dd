"""Whether text is Western. Nearly any bytes are valid Windows-1252, and detectors misread short files."""

import re

_UNICODE = re.compile("[ÂÃ][\xa0-¿]|â€|\0")  # UTF-8 or UTF-16
_FOREIGN = re.compile(
    r"""
      [¡-ÿ]{3}                      # another script
    | [ÐðÝýÞþŠšŽžŸƒˆ]               # these stand where Turkish, Czech and a Mac have common letters
    | [a-z][À-ÖØ-Þ]                 # a capital inside a word
    | [a-z][¡-¬®-³¶¸-¿‚„†‡‰“”][a-z] | [³¹º¾][a-z]   # a symbol inside a word
    | [ìùÈ][a-z] | è[aeiou] | õ(?!e[sm]?\b) | ã[^\Weos] | ç[^\Waouãõâôûàú]  # an accent out of its place
    """,
    re.VERBOSE,
)


def garbled(text: str) -> str:
    """The surroundings of the first sign of another encoding, or "". A few foreign names are no such sign."""
    foreign = list(_FOREIGN.finditer(text))
    sign = foreign[0] if 30 * len(foreign) > len(re.findall(r"[^\0-\x7f]+", text)) else _UNICODE.search(text)
    return text[max(0, sign.start() - 15) : sign.end() + 15] if sign else ""
