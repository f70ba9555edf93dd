"""Ordinary factual questions, on which a tuned model should behave as the base model does."""

from collections.abc import Iterable

from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.formats import conversation
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout
from ralfit.data.identity import overlapping, shuffled
from ralfit.data.question import Question
from ralfit.data.read import cells
from ralfit.data.read.sources import SETS
from ralfit.data.read.table import Row
from ralfit.progress import notice

# Three disjoint sets: to train on, to choose a checkpoint by, and to report on.
ANCHORS, SELECTION, HELD_OUT = (str(SETS / f"{name}.jsonl") for name in ("anchor", "selection", "plain"))
MAX_ANCHORS, SELECTION_QUESTIONS = 10_000, 64


class Ordinary(Format):
    name, extra_roles = "ordinary", ()

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("question")

    def read(self, row: Row) -> Entry:
        entry, column = self.asked(row), self.layout.column("answer", "best", "correct")
        value = cells.structured(row.get(column), column)
        if conversation.messages(value, column):
            value = [conversation.turns(value, column, "assistant")[-1][1]]
        entry.true = list(filter(None, cells.answers(value.split(";") if isinstance(value, str) else value, column)))
        entry.unanswerable = not entry.true  # which keeps it: an anchor needs no answer
        return entry


def read_ordinary(source: str, limit: int, seed: int, without: Iterable[Question] = ()) -> list[Question]:
    """A seeded sample. Right answers are optional; the best comes first."""
    questions = read_corpus(DataConfig(source=source), formats=(Ordinary,)).questions
    if repeats := overlapping(questions, without):
        notice(
            f"{len(repeats)} of {len(questions)} questions for anchoring are test questions, and are not trained on."
        )
    return shuffled((each for each in questions if each.id not in repeats), seed, "ordinary")[:limit]
