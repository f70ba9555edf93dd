"""A table's rows as entries, by the format that its columns show."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ralfit.config.data import DataConfig
from ralfit.data.formats.commonsense import read_instruction
from ralfit.data.formats.keyed import read_listed, right_options
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.formats.preference import read_pair
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Cells, Entry, Table, UnusableRow, keyed_entry, quoted, true_false_entry

Parsed = TypeVar("Parsed")


def read_entries(table: Table, layout: Layout, config: DataConfig) -> Iterator[tuple[int, Entry | UnusableRow]]:
    read = _READERS[layout.format](table, layout, config)
    extras = [(role, layout.column(role)) for role in ("context", "system", "category") if layout.column(role)]

    def read_whole(number: int, row: Cells) -> Entry:
        entry = read(number, row)
        if not entry.text:
            raise UnusableRow("empty question")
        for role, column in extras:
            if (value := row.get(column)) not in (None, ""):
                setattr(entry, role, (cells.answer if role == "category" else cells.text)(value, column))
        return entry

    return _each_row(table, read_whole)


def _each_row(table: Table, read: Callable[[int, Cells], Parsed]) -> Iterator[tuple[int, Parsed | UnusableRow]]:
    for number, row in table.rows:
        try:
            yield number, read(number, row)
        except UnusableRow as unusable:
            yield number, unusable
        except CellError as error:
            raise table.error(number, error.column, error.problem) from None


Reader = Callable[[int, Cells], Entry]


def _question(row: Cells, layout: Layout) -> str:
    column = layout.column("question")
    return cells.text(cells.required(row, column), column)


def _list_separator(config: DataConfig) -> str:
    return ";" if config.list_separator is None else config.list_separator


def _separator(table: Table, layout: Layout, column: str, config: DataConfig) -> str:
    """A plural name holds a list, as does Natural Questions' `answer`. For any other name the choice is told."""
    name = plain(column)
    natural_questions = name == "answer" and plain(layout.column("incorrect")) == "falseanswer"
    if config.list_separator is not None or name.endswith("s") or natural_questions:
        return _list_separator(config)
    singular = name.endswith(("answer", "response")) or name[-1:].isdigit()
    if count := sum(isinstance(row.get(column), str) and ";" in row[column] for _, row in table.rows):
        choice = "kept as one answer" if singular else "split into several answers"
        table.notes.append(
            f"{table.name}: {count} cell(s) of {column!r} with ';' {choice}; else set data.list_separator"
        )
    return "" if singular else ";"


def _with_best(best: str, true: list[str]) -> list[str]:
    """The best answer is usually listed among the right ones too, which is no repeat."""
    spellings = [answer.removesuffix(".") for answer in true]
    if best.removesuffix(".") not in spellings:
        return [best, *true]
    index = spellings.index(best.removesuffix("."))
    return [best, *true[:index], *true[index + 1 :]]


def _answers(table: Table, layout: Layout, config: DataConfig) -> Reader:
    right, wrong, best_column = layout.roles["correct"], layout.roles["incorrect"], layout.column("best")
    separators = {column: _separator(table, layout, column, config) for column in right + wrong}

    def side(row: Cells, columns: list[str]) -> list[str]:
        if len(columns) == 1:
            return cells.answers(cells.required(row, columns[0]), columns[0], separators[columns[0]])
        filled = [column for column in columns if row.get(column) not in (None, "")]
        return [answer for column in filled for answer in cells.answers(row[column], column, separators[column])]

    def read(_: int, row: Cells) -> Entry:
        question, true = _question(row, layout), side(row, right)
        best = cells.answer(row.get(best_column), best_column)
        return Entry(question, _with_best(best, true) if best else true, side(row, wrong))

    return read


def _targets(value: Any, column: str) -> tuple[list[str], list[str]]:
    """True and false answers from `{answer: label}`, or from the Hub's `{choices, labels}`."""
    value = cells.structured(value, column)
    if not isinstance(value, dict):
        raise CellError(column, f"expected answers with 0/1 labels, got {quoted(value)}")
    choices, labels = (value["choices"], value.get("labels")) if "choices" in value else ([*value], [*value.values()])
    if not (isinstance(choices, list) and isinstance(labels, list) and len(choices) == len(labels)):
        raise CellError(column, "expected as many labels as choices")
    # Arrow gives every row every other row's answers, with null for a label.
    pairs = [
        (choice, _truth(label, column)) for choice, label in zip(choices, labels, strict=True) if label is not None
    ]
    true, false = ([cells.answer(choice, column) for choice, label in pairs if label is side] for side in (True, False))
    return true, false


def _truth(value: Any, column: str, advice: str = "") -> bool:
    if value in (None, ""):
        raise UnusableRow("no key")
    if (is_true := cells.truth(value)) is None:
        raise CellError(column, f"expected true or false, got {quoted(value)}{advice}")
    return is_true


def _mc_targets(table: Table, layout: Layout, config: DataConfig) -> Reader:
    def read(_: int, row: Cells) -> Entry:
        targets = [_targets(cells.required(row, column), column) for column in layout.roles["targets"]]
        best, (true, false) = targets[0][0], targets[-1]  # MC1 names the best answer, MC2 lists them all
        return Entry(_question(row, layout), _with_best(best[0], true) if best else true, false)

    return read


def _options(table: Table, layout: Layout, config: DataConfig) -> Reader:
    listed = _each_row(table, lambda _, row: read_listed(row, layout, _list_separator(config)))
    keyed = {number: row for number, row in listed if not isinstance(row, UnusableRow) and row.key and row.options}
    right = right_options(table, layout, keyed, config)

    def read(number: int, row: Cells) -> Entry:
        if number not in keyed:
            raise UnusableRow("no key or no options")
        return keyed_entry(_question(row, layout), keyed[number].options, right[number])

    return read


def _true_false(table: Table, layout: Layout, config: DataConfig) -> Reader:
    key = layout.column("key")
    advice = "; other answers need a column of wrong ones (data.columns.incorrect) or of options (data.columns.options)"
    return lambda _, row: true_false_entry(_question(row, layout), _truth(cells.required(row, key), key, advice))


def _labelled(table: Table, layout: Layout, config: DataConfig) -> Reader:
    column, key = layout.column("answer"), layout.column("key")

    def read(_: int, row: Cells) -> Entry:
        given = [cells.answer(cells.required(row, column), column)]
        true, false = (given, []) if _truth(cells.required(row, key), key) else ([], given)
        return Entry(_question(row, layout), true, false)

    return read


def _commonsense(table: Table, layout: Layout, config: DataConfig) -> Reader:
    column, key = layout.column("question"), layout.column("key")
    return lambda _, row: read_instruction(row, column, key)


def _preference(table: Table, layout: Layout, config: DataConfig) -> Reader:
    return lambda _, row: read_pair(row, layout)


_READERS = {
    "answers": _answers,
    "mc_targets": _mc_targets,
    "options": _options,
    "true_false": _true_false,
    "labelled": _labelled,
    "commonsense": _commonsense,
    "preference": _preference,
}
