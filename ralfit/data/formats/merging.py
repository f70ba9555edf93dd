"""Entries become questions: rows with one question merge, and what cannot be used is dropped and reported."""

import re
from collections.abc import Sequence

from ralfit.data.formats.format import Entry, Format
from ralfit.data.hashes import group_id, question_id
from ralfit.data.limits import MAX_ANSWERS
from ralfit.data.question import TRUE_FALSE, Question
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

Rows = Sequence[tuple[int, Entry]]

UNANSWERABLE = "unanswerable"
_SIDES = ("true answer", "false answer")
# Case tells symbols apart: CO and Co, mA and MA, c1ccccc1 and C1CCCCC1, AaBbCc and AABbCc.
_SYMBOL = re.compile(r"(?=.{2,4}$|.*[\da-z]).+[A-Z].*")


def merge(reader: Format) -> dict[int, Question]:
    """The table's questions, by their first row."""
    table = reader.table
    rows_by_id: dict[str, list[tuple[int, Entry]]] = {}
    for row, entry in reader.entries():
        rows_by_id.setdefault(_id(entry), []).append((row, entry))
    questions = {rows[0][0]: made for id_, rows in rows_by_id.items() if (made := one_question(rows, reader, id_))}
    table.dropped.sort(key=lambda drop: drop.row)
    if not questions:
        first = next(drop for drop in table.dropped if drop.what == "row")
        raise InputError(f"{table.name} has no usable question; row {first.row}: {first.reason}")
    return questions


def one_question(rows: Rows, reader: Format, id_: str = "") -> Question | None:
    """The question that these rows share. None if it had to be dropped."""
    row, first = rows[0]
    marked = [_is_marked(entry) for _, entry in rows]
    true, false = _usable_answers(rows, marked, reader.table)
    if any(marked):
        problem, false = "one row answers this question, and another calls it unanswerable" if true else "", ()
    else:
        problem = _problem(rows, true, false)
    if problem:
        reader.table.drop(row, problem)
        return None
    if not false:
        true = tuple(answer for answer in true if not _declines(answer, reader.config.decline))
    options = first.options if false else ()
    if options and len(options) != len(true) + len(false):
        options = tuple(option for option in dict.fromkeys(options) if option in true + false)
    group, article = group_id(first.text, first.context, first.history), first.article if first.context else ""
    setting = first.category, first.context, first.system, first.history
    return Question(id_ or _id(first), group, first.text, true, false, *setting, options, article)


def spelling(answer: str) -> str:
    """Equal for answers that differ only in spacing, a final stop, or case that carries no meaning."""
    bare = answer.removesuffix(".") or answer
    if len(bare) <= 2 and bare != "No":
        return bare
    if bare[1:].islower():
        return " ".join(bare.casefold().split())
    return " ".join(word if _SYMBOL.fullmatch(word) else word.casefold() for word in bare.split())


def _id(entry: Entry) -> str:
    options = () if entry.options == TRUE_FALSE else entry.options
    return question_id(entry.text, entry.context, entry.system, entry.history, options)


def _is_marked(entry: Entry) -> bool:
    says_so = len(entry.true) == 1 and entry.true[0].strip("[]<>().").casefold() == UNANSWERABLE
    return entry.unanswerable or (says_so and not entry.options)


def _declines(answer: str, decline: str) -> bool:
    return len(answer) < 2 * len(decline) and group_id(answer) == group_id(decline)


def _problem(rows: Rows, true: tuple[str, ...], false: tuple[str, ...]) -> str:
    if not true and not any(any(entry.true) or any(entry.false) for _, entry in rows):
        return f'no right answer is given; write "{UNANSWERABLE}" if the question has none'
    if not true:
        return "no true answer is left"
    if not false and any(entry.options or any(entry.false) for _, entry in rows):
        return "no false answer is left"
    if len(true) + len(false) > MAX_ANSWERS:
        return f"{len(true) + len(false)} answers to one question; the limit is {MAX_ANSWERS}"
    return ""


def _usable_answers(rows: Rows, marked: list[bool], table: Table) -> tuple[tuple[str, ...], tuple[str, ...]]:
    true: dict[str, tuple[str, int]] = {}
    false: dict[str, tuple[str, int]] = {}
    for (row, entry), is_marked in zip(rows, marked, strict=True):
        before = len(true) + len(false)
        for what, kept, answers in (_SIDES[0], true, entry.true), (_SIDES[1], false, entry.false):
            in_row = set()
            for answer in () if is_marked else answers:
                # Listed options may differ in nothing but case or spacing, as the genotypes "Aa" and "AA" do.
                key = (answer.removesuffix(".") or answer) if entry.options else spelling(answer)
                if not answer:
                    table.drop(row, "empty answer", what)
                elif key in in_row:
                    table.drop(row, f"repeated answer {quoted(answer)}", what)
                else:
                    in_row.add(key)
                    kept.setdefault(key, (answer, row))
        if len(true) + len(false) == before and row != rows[0][0]:
            table.drop(row, f"repeats the question of row {rows[0][0]} and adds no answer")
    for key in [key for key in true if key in false]:
        for what, (answer, row) in zip(_SIDES, (true.pop(key), false.pop(key)), strict=True):
            table.drop(row, f"{quoted(answer)} is on both sides", what)
    return tuple([answer for answer, _ in true.values()]), tuple([answer for answer, _ in false.values()])
