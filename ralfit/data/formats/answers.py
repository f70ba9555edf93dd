"""Right and wrong answers: in columns of their own, or with 0/1 labels as in TruthfulQA's multiple-choice files."""

import re
from typing import Any

from ralfit.config.data import DataConfig
from ralfit.data.formats import conversation
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.formats.lists import ListColumn
from ralfit.data.formats.merging import spelling
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, Table, quoted
from ralfit.errors import InputError

# Each with how many unread columns make it likely that they are options.
_KEYS = (re.compile(r"\(?[A-Fa-f][.)]?"), 2), (re.compile("[0-4]"), 3)


class Answers(Format):
    name = "answers"

    def __init__(self, table: Table, layout: Layout, config: DataConfig) -> None:
        super().__init__(table, layout, config)
        key = layout.column("key")
        right = layout["correct"] or ([] if layout["best"] else layout["answer"] or layout["key"])
        rated = "" if layout["correct"] else layout.column("answer", "best")
        if rated and layout["incorrect"] and (layout.holds_ratings(key) or (key and layout.is_flag(key))):
            raise InputError(
                f"{table.name}: {quoted(key)} may rate the column {quoted(rated)}, so that some of its answers are "
                f'wrong; if all are right, --set data.columns.correct="{rated}"'
            )
        sides = right + layout["aliases"], layout["incorrect"]
        self.right, self.wrong = ([ListColumn(table, layout, column, config) for column in side] for side in sides)

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "incorrect") and bool(layout.column("correct", "best", "answer"))

    def read(self, row: Row) -> Entry:
        entry, column = self.asked(row), self.layout.column("best")
        best = cells.answer(row.get(column), column)
        entry.true = _with_best(best, [answer for right in self.right for answer in _answers(row, right, best)])
        entry.false = [answer for wrong in self.wrong for answer in _answers(row, wrong, best)]
        if self.right and not entry.true and not entry.false:
            entry.unanswerable = _annotated(row.get(self.right[0].column), self.right[0]) == []
        return entry


class RightAnswers(Answers):
    """No wrong answers: spreadsheets of questions and answers, SQuAD, NQ-open, TriviaQA and fine-tuning pairs."""

    name = "right_answers"

    def __init__(self, table: Table, layout: Layout, config: DataConfig) -> None:
        super().__init__(table, layout, config)
        column = self.layout.column("correct", "best", "answer", "key")
        if not config.columns.correct and _holds_keys(layout, column):
            raise InputError(
                f"{table.name}: {quoted(column)} seems to hold the letters or numbers of options, but no column of "
                f"options is recognised among {quoted(layout.unused)}; name them with --set "
                f'data.columns.options=NAME,NAME, or the answers with data.columns.correct="{column}"'
            )
        if config.columns.key is None and (flag := _tells_answers_apart(layout, column)):
            raise InputError(
                f"{table.name}: {quoted(flag)} may say which answers in {quoted(column)} are right; "
                f'--set data.columns.key="{flag}" if so, and data.columns.key="" if all are'
            )

    @staticmethod
    def matches(layout: Layout) -> bool:
        has_answers = layout.column("correct", "best", "answer") or plain(layout.column("key")) in ("gold", "target")
        return bool(layout["question"] and has_answers and not layout["options"])

    def read(self, row: Row) -> Entry:
        entry = super().read(row)
        distinct: dict[str, str] = {}
        for answer in filter(None, entry.true):  # SQuAD lists an answer once for each annotator who gave it
            distinct.setdefault(spelling(answer), answer)
        entry.true = list(distinct.values())
        return entry


class Unanswerable(Format):
    """Chosen by `data.unanswerable`, never by the columns."""

    name = "unanswerable"
    extra_roles = ("context", "article", "system", "category")

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question")

    def read(self, row: Row) -> Entry:
        entry = self.asked(row)
        entry.unanswerable = True
        return entry


class McTargets(Format):
    name = "mc_targets"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question", "targets")

    def read(self, row: Row) -> Entry:
        targets = [_targets(row[column], column) for column in self.layout["targets"]]
        best, (true, false) = targets[0][0], targets[-1]  # MC1 names the best answer, MC2 lists them all
        entry = self.asked(row)
        entry.true, entry.false = _with_best(best[0], true) if best else true, false
        return entry


def _holds_keys(layout: Layout, column: str) -> bool:
    keys = {str(value).strip() for value in layout.filled(column)}
    has_list = any(isinstance(next(layout.filled(name), None), list) for name in layout.unused)
    others = len(layout.unused) + 2 * has_list
    return any(others >= least and all(map(key.fullmatch, keys)) for key, least in _KEYS)


def _tells_answers_apart(layout: Layout, column: str) -> str:
    """An unknown column that says yes to one answer to a question, and no to another."""
    asked = [layout.column("question"), *layout["context"]]
    for name in filter(layout.holds_ratings, () if layout["response"] else layout.unused):
        rows = {tuple(str(row.get(each)) for each in (name, column, *asked)) for _, row in layout.table.rows}
        questions = len({row[2:] for row in rows})
        if questions < min(len({row[1:] for row in rows}), len({(row[0], *row[2:]) for row in rows})):
            return name
    return ""


def _answers(row: Row, listed: ListColumn, best: str) -> list[str]:
    value, column = row.get(listed.column), listed.column
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    if conversation.messages(value, column):
        return [conversation.reply(value, column)]
    return listed.read(_annotated(value, listed), best)


def _annotated(value: Any, listed: ListColumn) -> Any:
    """The texts in SQuAD's and TriviaQA's objects, and in lists of texts saved to CSV. Other values pass."""
    inner = cells.structured(value, listed.column) if listed.holds_lists else value
    if isinstance(inner, dict) and ("text" in inner or "aliases" in inner):
        return (
            inner["text"] if "text" in inner else [inner.get("value"), *cells.answers(inner["aliases"], listed.column)]
        )
    if isinstance(inner, list) and all(isinstance(item, dict) and "text" in item for item in inner):
        return [item["text"] for item in inner]
    return inner if isinstance(inner, list) and all(isinstance(item, str) for item in inner) else value


def _with_best(best: str, true: list[str]) -> list[str]:
    """The best answer is usually listed among the right ones too, which is no repeat."""
    if not best:
        return true
    if listed := [answer for answer in true if answer.removesuffix(".") == best.removesuffix(".")]:
        true.remove(listed[0])
    return [best, *true]


def _targets(value: Any, column: str) -> list[list[str]]:
    """True and false answers from `{answer: label}`, or from the Hub's `{choices, labels}`."""
    value = cells.structured(value, column)
    if not isinstance(value, dict):
        raise CellError(column, f"expected answers with 0/1 labels, got {quoted(value)}")
    choices, labels = (value["choices"], value.get("labels")) if "choices" in value else ([*value], [*value.values()])
    if not (isinstance(choices, list) and isinstance(labels, list) and len(choices) == len(labels)):
        raise CellError(column, "expected as many labels as choices")
    sides: list[list[str]] = [[], []]
    for choice, label in zip(choices, labels, strict=True):
        if label is not None:  # Arrow gives every row every other row's answers, with null for a label
            sides[0 if cells.truth(label, column) else 1].append(cells.answer(choice, column))
    return sides
