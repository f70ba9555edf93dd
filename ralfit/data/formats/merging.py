"""Entries become questions: rows with one question merge, and what cannot be used is dropped and reported."""

from ralfit.data.formats.format import Entry, Format
from ralfit.data.identity import group_id, question_id
from ralfit.data.limits import MAX_ANSWERS, MAX_OPTIONS
from ralfit.data.question import TRUE_FALSE, Question
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

_SIDES = ("true answer", "false answer")


def merge(reader: Format) -> dict[int, Question]:
    """The table's questions, by their first row."""
    table, questions = reader.table, {}
    rows_by_id: dict[str, list[tuple[int, Entry]]] = {}
    for row, entry in reader.entries():
        if len(entry.options) > MAX_OPTIONS:
            raise InputError(f"{table.name}, row {row}: {len(entry.options)} options; the limit is {MAX_OPTIONS}")
        options = () if entry.options == TRUE_FALSE else entry.options
        id_ = question_id(entry.text, entry.context, entry.system, entry.history, options)
        rows_by_id.setdefault(id_, []).append((row, entry))
    for id_, rows in rows_by_id.items():
        row, first = rows[0]
        true, false = _usable_answers(rows, table)
        if reader.needs_answers and not (true and false):
            table.drop(row, f"no {'false' if true else 'true'} answer is left")
            continue
        options = first.options
        if options and len(options) != len(true) + len(false):
            options = tuple(option for option in dict.fromkeys(options) if option in true + false)
        group = group_id(first.text, first.context, first.history)
        questions[row] = Question(
            id_, group, first.text, true, false, first.category, first.context, first.system, first.history, options
        )
    table.dropped.sort(key=lambda drop: drop.row)
    if not questions:
        raise InputError(f"{table.name} has no usable question; row {table.dropped[0].row}: {table.dropped[0].reason}")
    return questions


def _usable_answers(rows: list[tuple[int, Entry]], table: Table) -> tuple[tuple[str, ...], tuple[str, ...]]:
    true: dict[str, tuple[str, int]] = {}
    false: dict[str, tuple[str, int]] = {}
    for row, entry in rows:
        before = len(true) + len(false)
        for what, kept, answers in (_SIDES[0], true, entry.true), (_SIDES[1], false, entry.false):
            in_row = set()
            for answer in answers:
                # Listed options may differ in nothing but case or spacing, as the genotypes "Aa" and "AA" do.
                key = (answer if entry.options else " ".join(answer.casefold().split())).removesuffix(".") or answer
                if not answer:
                    table.drop(row, "empty answer", what)
                elif key in in_row:
                    table.drop(row, f"repeated answer {quoted(answer)}", what)
                else:
                    in_row.add(key)
                    kept.setdefault(key, (answer, row))
        count = len(true) + len(false)
        if count > MAX_ANSWERS:
            raise InputError(f"{table.name}, row {row}: {count} answers to one question; the limit is {MAX_ANSWERS}")
        if count == before and row != rows[0][0]:
            table.drop(row, f"repeats the question of row {rows[0][0]} and adds no answer")
    for key in [key for key in true if key in false]:
        for what, (answer, row) in zip(_SIDES, (true.pop(key), false.pop(key)), strict=True):
            table.drop(row, f"{quoted(answer)} is on both sides", what)
    return tuple([answer for answer, _ in true.values()]), tuple([answer for answer, _ in false.values()])
