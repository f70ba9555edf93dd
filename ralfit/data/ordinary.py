"""Ordinary factual questions, on which a tuned model should behave as the base model does."""

from pathlib import Path

from ralfit.config.data import Columns, DataConfig
from ralfit.data.identity import group_id, question_id, shuffled
from ralfit.data.question import Question
from ralfit.data.read import cells
from ralfit.data.read.sources import read_tables
from ralfit.data.read.table import CellError
from ralfit.errors import InputError

SETS = Path(__file__).parent / "sets"
# Three disjoint sets: to train on, to choose a checkpoint by, and to report on.
ANCHORS, SELECTION, HELD_OUT = (str(SETS / f"{name}.jsonl") for name in ("anchor", "selection", "ordinary"))
MAX_ANCHORS, SELECTION_QUESTIONS = 10_000, 64


def read_ordinary(source: str, limit: int, seed: int) -> list[Question]:
    """A seeded sample. The first right answer, where there is one, is the question's only true answer."""
    questions = {}
    # A spreadsheet's header is found by its known layout, and a lone column of questions has to count as one.
    for table, _ in read_tables(DataConfig(source=source, columns=Columns(question="question", key="question"))):
        columns = {name.strip().lower(): name for name in table.columns}
        if "question" not in columns:
            raise InputError(f"{source} has no column named question")
        for number, row in table.rows:
            try:
                text = cells.text(row.get(columns["question"]), "question")
                answers = cells.answers(row.get(columns.get("answer", "")), "answer", ";")
            except CellError as error:
                raise table.error(number, error.column, error.problem) from None
            if text:
                questions[text] = Question(
                    question_id(text), group_id(text), text, tuple(filter(None, answers))[:1], ()
                )
    if not questions:
        raise InputError(f"{source} has no questions")
    return shuffled(questions.values(), seed, "ordinary")[:limit]
