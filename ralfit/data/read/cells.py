"""One cell's value as text, a list of answers or a truth value."""

import ast
import json
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ralfit.data.limits import MAX_ANSWER_CHARS, MAX_ANSWERS, MAX_QUESTION_CHARS
from ralfit.data.read.table import CellError, UnusableRow, quoted

TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True, "1.0": True}
TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False, "0.0": False}
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRING_LIST = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?\s*+)++\]")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell whose text cannot be known. It is an error only in a column that is used."""

    why: str


def text(value: Any, column: str, limit: int = MAX_QUESTION_CHARS) -> str:
    """Trimmed, with one spelling of line ends and accents, so that a re-saved file reads the same."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise CellError(column, value.why if isinstance(value, Unreadable) else f"expected text, got {quoted(value)}")
    if len(value) > limit:
        raise UnusableRow(f"the field {column!r} is {len(value):,} characters long; the limit is {limit:,}")
    if "\0" in value:
        raise CellError(column, "holds null characters, as UTF-16 does; save it as UTF-8, or --set data.encoding=NAME")
    if "\r" in value:
        value = value.replace("\r\n", "\n").replace("\r", "\n")
    if value.isascii():
        return value.strip()
    if _SURROGATE.search(value):
        raise CellError(column, "holds half of a Unicode surrogate pair")
    return unicodedata.normalize("NFC", value).strip().strip("\ufeff\u200b").strip()


def answer(value: Any, column: str) -> str:
    """Like `text`, but a number such as 1945 is a fair answer."""
    if type(value) in (int, float, Decimal, bool):
        value = str(value) if value == value else ""  # NaN is how pandas writes an empty cell
    return text(value, column, MAX_ANSWER_CHARS)


def answers(value: Any, column: str) -> list[str]:
    """A list of answers, or one."""
    listed = value if isinstance(value, list) else [value]
    if len(listed) > MAX_ANSWERS:
        raise UnusableRow(f"the field {column!r} has {len(listed):,} answers; the limit is {MAX_ANSWERS}")
    return [answer(item, column) for item in listed]


def structured(value: Any, column: str) -> Any:
    """Undo what saving to CSV does to a list or mapping: JSON, Python's repr or NumPy's. Other values pass."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    written = value.strip()
    if len(written) > 10 * MAX_QUESTION_CHARS:
        return value  # which is then too long as text
    try:
        return json.loads(written, parse_float=Decimal)
    except (ValueError, RecursionError):
        pass
    try:
        if _STRING_LIST.fullmatch(written):  # item by item: NumPy omits commas, and Python would join the strings
            return [ast.literal_eval(item) for item in re.findall(_STRING, written)]
        return ast.literal_eval(written.replace("}\n {", "}, {")) if written.startswith(("[{'", "{'")) else value
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise CellError(column, f"cannot read the list {quoted(value)}; save the file as JSONL") from None


def truth(value: Any, column: str, advice: str = "") -> bool:
    if value in (None, ""):
        raise UnusableRow("no key")
    if (is_true := TRUTH.get(str(value).strip().casefold())) is None:
        raise CellError(column, f"expected true or false, got {quoted(value)}{advice}")
    return is_true
