"""What a format is: a test of a table's columns, and a reader of its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ralfit.config.data import DataConfig
from ralfit.data.formats import conversation
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.hashes import Turns
from ralfit.data.limits import MAX_OPTIONS
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, Table, UnusableRow, quoted

_PASSAGE_FIELDS = ("text", "content", "page_content", "passage", "passage_text", "paragraph_text")


@dataclass(slots=True)
class Entry:
    """One row's question, before repeats are dropped and rows with one question are merged."""

    text: str
    true: Sequence[str] = ()
    false: Sequence[str] = ()
    options: tuple[str, ...] = ()
    context: str = ""
    system: str = ""
    history: Turns = ()
    category: str = ""
    article: str = ""
    unanswerable: bool = False  # the row says so; a missing answer does not

    def keyed(self, right: int) -> "Entry":
        self.true, self.false = [self.options[right]], self.options[:right] + self.options[right + 1 :]
        return self


class Format:
    name: ClassVar[str]
    extra_roles: ClassVar[tuple[str, ...]] = ("context", "article", "system", "category", "answerable")

    def __init__(self, table: Table, layout: Layout, config: DataConfig) -> None:
        self.table, self.layout, self.config = table, layout, config
        self.question_column, self.key_column = layout.column("question"), layout.column("key", "answer")
        self.extras = {role: layout.column(role) for role in self.extra_roles if layout[role]}

    @staticmethod
    def matches(layout: Layout) -> bool:
        raise NotImplementedError

    def read(self, row: Row) -> Entry:
        raise NotImplementedError

    def asked(self, row: Row, turns: list[conversation.Turn] | None = None) -> Entry:
        """The row's question, as yet without answers: the last of `turns`, by default those of its question column."""
        if turns is None:
            turns = conversation.turns(row[self.question_column], self.question_column, "user")
            if turns[-1][0] == "assistant" and self.question_column in self.layout["conversation"]:
                turns.pop()  # a logged reply, while the right answer has a column of its own
        if not turns or turns[-1][0] != "user":
            raise UnusableRow("the prompt does not end with the user's turn")
        entry = Entry(turns[-1][1])
        if earlier := _alpaca_history(row, self.layout.column("history")) + turns[:-1]:
            entry.system = "\n\n".join(content for role, content in earlier if role == "system")
            entry.history = tuple(turn for turn in earlier if turn[0] != "system")
        return entry

    def entries(self) -> Iterable[tuple[int, Entry]]:
        return self.table.each(self._read_with_extras)

    def _read_with_extras(self, row: Row) -> Entry:
        entry = self.read(row)
        if not entry.text:
            raise UnusableRow("empty question")
        if any(isinstance(media := row.get(name), list) and media for name in ("images", "videos", "audios")):
            raise UnusableRow("the question comes with an image, a video or a sound")
        if len(entry.options) > MAX_OPTIONS:
            raise UnusableRow(f"{len(entry.options)} options; the limit is {MAX_OPTIONS}")
        for role, column in self.extras.items():
            if role == "context":
                passages = [text for name in self.layout[role] for text in _passages(row.get(name), name) if text]
                entry.context = cells.text("\n\n".join(passages), column)
            elif (value := row.get(column)) in (None, ""):
                continue
            elif role == "answerable":
                entry.unanswerable = cells.truth(value, column) != plain(column).startswith(("answer", "isans", "has"))
            else:
                setattr(entry, role, (cells.text if role == "system" else cells.answer)(value, column))
        return entry


def _passages(value: Any, column: str) -> list[str]:
    """Text, or a list of texts or of objects with a text and perhaps a title. Alpaca's `input` is always text."""
    listed = value if plain(column) == "input" else cells.structured(value, column)
    if not isinstance(listed, list) or not all(isinstance(item, str | dict) for item in listed):
        return [cells.text(value, column)]
    passages = []
    for item in listed:
        fields = item if isinstance(item, dict) else {"text": item}
        name = next((name for name in _PASSAGE_FIELDS if name in fields), None)
        if name is None and isinstance(value, str):
            return [cells.text(value, column)]  # a passage that is itself JSON
        if name is None:
            raise CellError(column, f"expected passages with a field 'text', got {quoted(item)}")
        passages.append(f"{cells.answer(fields.get('title'), column)}\n{cells.text(fields[name], column)}".strip())
    return passages


def _alpaca_history(row: Row, column: str) -> list[conversation.Turn]:
    if not column or not (value := row.get(column)):
        return []
    if conversation.messages(value, column):
        return conversation.turns(value, column, "user")
    pairs = cells.structured(value, column)
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise CellError(column, f"expected a list of [question, answer] pairs, got {quoted(pairs)}")
    speakers = ("user", "assistant")
    return [(role, cells.text(said, column)) for pair in pairs for role, said in zip(speakers, pair, strict=True)]
