"""Several answers in one cell of text. The column's name says whether to split, unless its cells speak against it."""

import re
from typing import Any

import regex

from ralfit.config.data import DataConfig
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.limits import MAX_QUESTION_CHARS
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Table, quoted

# Not one in brackets, or at the end of an HTML entity.
_SEMICOLON = regex.compile(r"(?:\([^()]*\)|&(?:amp|lt|gt|quot|apos|nbsp|#\w+);)(*SKIP)(*FAIL)|[;；؛﹔]")
_BULLET = re.compile(r"^[-*•] +")
_SINGULAR = re.compile(r".*(answer|response|output|completion|reply|distractor|truth|reference|target|gold|\d)|a")
# "No; they use sound alone" is one sentence.
_RUNS_ON = re.compile(r"[A-Z][^;\n]*(;\s+[a-z]+( [^\s;]+){2,}\s*)+")
_SHORT_ITEMS = re.compile(r"[^;；\n{}=]{1,60}([;；\n][^;；\n{}=]{1,60})+")
_OTHER_LIST = re.compile(
    r"[^|]+(\|[^|]+)+|[^,，]{1,30}([,，][^,，]{1,30}){2,}|[^、/]{1,30}((、| / )[^、/]{1,30})+"
    r"|(?!Yes,|No,)[^,]{1,30}, [A-Z][^,]{,30}"
)
# One such cell is enough for doubt, whatever the others hold.
_DOUBTFUL = re.compile(r"(Yes|No);\s+[a-z]+( [^\s;]+){2,}|[^|;\n]+( \| [^|;\n]+)+")
_ASK = '--set data.list_separator=";" (or another mark) splits such cells, and data.list_separator="" keeps them whole'


class ListColumn:
    def __init__(self, table: Table, layout: Layout, column: str, config: DataConfig, plural: bool = False) -> None:
        self.column, self.best = column, layout.column("best")
        self.separator = config.list_separator and config.list_separator.replace("\\n", "\n")
        name = plain(column)
        natural_questions = name == "answer" and plain(layout.column("incorrect")) == "falseanswer"
        self.plural = plural or name.endswith("s") or natural_questions
        # Among other answers, "[]" is an answer.
        written_out = [str(value).lstrip().startswith(("[", "{")) for value in layout.filled(column)]
        self.holds_lists = self.separator != "" and (self.plural or 2 * sum(written_out) > len(written_out))
        if self.separator is None:
            self._check(table, singular=bool(_SINGULAR.fullmatch(name)))

    def _check(self, table: Table, singular: bool) -> None:
        texts = {
            number: text.strip()
            for number, row in table.rows
            if isinstance(text := row.get(self.column), str) and not text.lstrip().startswith(("[", "{"))
            if 0 < len(text.strip()) <= MAX_QUESTION_CHARS and not _SEMICOLON.search(str(row.get(self.best)))
        }
        split = {number: text for number, text in texts.items() if _SEMICOLON.search(text) or "\n" in text}
        if not self.plural and not singular:
            doubtful, enough = list(split), 1
        elif not self.plural:
            doubtful = [number for number, text in split.items() if _SHORT_ITEMS.fullmatch(text)]
            enough = max(2, len(texts) // 2 + 1)
        elif split:
            doubtful, enough = [n for n, text in split.items() if _RUNS_ON.fullmatch(text)], len(split) // 2 + 1
        else:
            doubtful, enough = [n for n, text in texts.items() if _OTHER_LIST.fullmatch(text)], len(texts) // 2 + 1
        if len(doubtful) < enough:
            doubtful = [number for number, text in texts.items() if self.plural and _DOUBTFUL.fullmatch(text)]
        if doubtful:
            raise table.error(doubtful[0], self.column, _in_doubt(texts[doubtful[0]]))

    def read(self, value: Any, best: str = "") -> list[str]:
        if self.separator == "" or (self.separator is None and not self.plural):
            return cells.answers(value, self.column)
        value = cells.structured(value, self.column)
        if isinstance(value, str):
            text = cells.text(value, self.column)
            value = text.split(self.separator) if self.separator else self._split(text, best)
        return cells.answers(value, self.column)

    def _split(self, text: str, best: str) -> list[str]:
        if "\n" in text:
            lines = [line.strip(" \t;；") for line in text.split("\n") if line.strip()]
            if any(_SEMICOLON.search(line.replace(best, "")) for line in lines):
                raise CellError(self.column, _in_doubt(text))
            return [_BULLET.sub("", line) for line in lines] if all(map(_BULLET.match, lines)) else lines
        if not _SEMICOLON.search(best):
            return _SEMICOLON.split(text)
        # The best answer shows that this row also has semicolons within its answers.
        if _RUNS_ON.fullmatch(text):
            return [text]
        others = [piece for piece in _SEMICOLON.split(text.replace(best.removesuffix("."), "")) if piece.strip(" .")]
        if any(piece.strip()[0].islower() for piece in others[1:]):
            raise CellError(self.column, _in_doubt(text))
        return others


def _in_doubt(text: str) -> str:
    return f"cannot tell how many answers {quoted(text)} is; {_ASK}"
