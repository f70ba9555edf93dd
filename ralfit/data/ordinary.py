"""Ordinary factual questions, on which a tuned model should behave as the base model does."""

from pathlib import Path

from ralfit.data.identity import group_id, question_id, shuffled
from ralfit.data.options import DataConfig
from ralfit.data.question import Question
from ralfit.data.sources import read_tables
from ralfit.errors import InputError

SETS = Path(__file__).parent / "sets"
# Three disjoint sets: to train on, to choose a checkpoint by, and to report on.
ANCHORS, SELECTION, HELD_OUT = (str(SETS / f"{name}.jsonl") for name in ("anchor", "selection", "ordinary"))
MAX_ANCHORS, SELECTION_QUESTIONS = 10_000, 64


def read_ordinary(source: str, limit: int, seed: int) -> list[Question]:
    """A seeded sample. The first right answer, where there is one, is the question's only true answer."""
    questions = {}
    for table, _ in read_tables(DataConfig(source=source)):
        columns = {name.strip().lower(): name for name in table.columns}
        asked = next((columns[name] for name in ("question", "prompt") if name in columns), None)
        if asked is None:
            raise InputError(f"{source} has no column named question or prompt")
        for _, cells in table.rows:
            text, answer = (_first(cells.get(column)) for column in (asked, columns.get("answer", "")))
            answer = answer.partition(";")[0].strip()
            if text:
                questions[text] = Question(question_id(text), group_id(text), text, (answer,) * bool(answer), ())
    if not questions:
        raise InputError(f"{source} has no questions")
    return shuffled(questions.values(), seed, "ordinary")[:limit]


def _first(cell: object) -> str:
    value = next(iter(cell), None) if isinstance(cell, list) else cell
    return "" if value is None else str(value).strip()
