"""Ordinary factual questions, on which a tuned model should behave as the base model does."""

from dataclasses import replace

from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout
from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.data.read import cells
from ralfit.data.read.sources import SETS
from ralfit.data.read.table import Row

# Three disjoint sets: to train on, to choose a checkpoint by, and to report on.
ANCHORS, SELECTION, HELD_OUT = (str(SETS / f"{name}.jsonl") for name in ("anchor", "selection", "ordinary"))
MAX_ANCHORS, SELECTION_QUESTIONS = 10_000, 64


class Ordinary(Format):
    name, needs_answers, extra_roles = "ordinary", False, ()

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question")

    def read(self, row: Row) -> Entry:
        column = self.layout.column("answer")
        return Entry(self.question(row), cells.answers(row.get(column), column, ";"))


def read_ordinary(source: str, limit: int, seed: int) -> list[Question]:
    """A seeded sample. The first right answer, where there is one, is the question's only true answer."""
    questions = read_corpus(DataConfig(source=source), formats=(Ordinary,)).questions
    return [replace(question, true=question.true[:1]) for question in shuffled(questions, seed, "ordinary")[:limit]]
