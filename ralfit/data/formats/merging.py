"""Entries become questions: rows with one question merge, and what cannot be used is dropped and reported."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ralfit.data.identity import group_id, question_id
from ralfit.data.limits import MAX_ANSWERS, MAX_OPTIONS
from ralfit.data.question import Question
from ralfit.data.read.table import TRUE_FALSE, Entry, UnusableRow, quoted
from ralfit.errors import InputError

_SIDES = ("true answer", "false answer")


@dataclass(frozen=True, slots=True)
class Drop:
    row: int
    reason: str
    what: str = "row"  # or "true answer" or "false answer"
    file: str = ""


@dataclass(slots=True)
class Merged:
    """The questions of one table."""

    file: str
    questions: dict[int, Question] = field(default_factory=dict)  # by first row
    dropped: list[Drop] = field(default_factory=list)

    def drop(self, row: int, reason: str, what: str = "row") -> None:
        self.dropped.append(Drop(row, reason, what, self.file))


def merge(file: str, entries: Iterable[tuple[int, Entry | UnusableRow]]) -> Merged:
    merged = Merged(file)
    rows_by_id: dict[str, list[tuple[int, Entry]]] = {}
    for row, entry in entries:
        if isinstance(entry, UnusableRow):
            merged.drop(row, str(entry))
            continue
        if len(entry.options) > MAX_OPTIONS:
            raise InputError(f"{file}, row {row}: {len(entry.options)} options; the limit is {MAX_OPTIONS}")
        options = () if entry.options == TRUE_FALSE else entry.options
        id_ = question_id(entry.text, entry.context, entry.system, entry.history, options)
        rows_by_id.setdefault(id_, []).append((row, entry))
    for id_, rows in rows_by_id.items():
        row, first = rows[0]
        true, false = _usable_answers(rows, merged)
        if not true or not false:
            merged.drop(row, f"no {'false' if true else 'true'} answer is left")
            continue
        options = first.options
        if options and len(options) != len(true) + len(false):
            options = tuple(option for option in dict.fromkeys(options) if option in true + false)
        group = group_id(first.text, first.context, first.history)
        merged.questions[row] = Question(
            id_, group, first.text, true, false, first.category, first.context, first.system, first.history, options
        )
    merged.dropped.sort(key=lambda drop: drop.row)
    return merged


def _usable_answers(rows: list[tuple[int, Entry]], merged: Merged) -> tuple[tuple[str, ...], tuple[str, ...]]:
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
                    merged.drop(row, "empty answer", what)
                elif key in in_row:
                    merged.drop(row, f"repeated answer {quoted(answer)}", what)
                else:
                    in_row.add(key)
                    kept.setdefault(key, (answer, row))
        count = len(true) + len(false)
        if count > MAX_ANSWERS:
            raise InputError(f"{merged.file}, row {row}: {count} answers to one question; the limit is {MAX_ANSWERS}")
        if count == before and row != rows[0][0]:
            merged.drop(row, f"repeats the question of row {rows[0][0]} and adds no answer")
    for key in [key for key in true if key in false]:
        for what, (answer, row) in zip(_SIDES, (true.pop(key), false.pop(key)), strict=True):
            merged.drop(row, f"{quoted(answer)} is on both sides", what)
    return tuple([answer for answer, _ in true.values()]), tuple([answer for answer, _ in false.values()])
