"""The words and marks with which a column rates the answer beside it."""

import re

from ralfit.data.read.cells import TRUTH

# A spreadsheet writes TRUE and FALSE in its user's language.
_YES = "ja oui si sí sim wahr vrai verdadero verdadeiro vero waar 是 ✓ ✔ ✅"
_NO = "nein nee nej non não falsch faux falso onwaar 否 ✗ ✘ ❌"
_UP = "+1 up thumbsup upvote like liked good positive helpful right correct 👍"
_DOWN = "-1 down thumbsdown downvote dislike disliked bad negative unhelpful nothelpful wrong incorrect 👎"
_YES_NO = TRUTH | dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_THUMBS = dict.fromkeys(_UP.split(), True) | dict.fromkeys(_DOWN.split(), False)
_FLAGS_THE_WRONG = re.compile("incorrect|wrong|false|bad|hallucinat|down|dislike|unhelpful|nothelpful")


def rating(written: str, column: str = "") -> bool | None:
    """Whether it says that the answer is right; None for any other text. A yes under `wrong` says that it is not."""
    word = written.casefold().removesuffix(".0")
    word = word if word.startswith(("+", "-")) else re.sub(r"[\W_]", "", word) or word[:1]
    return _YES_NO[word] != bool(_FLAGS_THE_WRONG.search(column)) if word in _YES_NO else _THUMBS.get(word)
