"""Answers that are already written, in a column beside their questions."""

import random
from functools import partial

from ralfit.config.data import DataConfig
from ralfit.data.formats.labelled import Labelled
from ralfit.data.formats.merging import one_question
from ralfit.data.formats.registry import FORMATS, read_sources
from ralfit.data.identity import grouped
from ralfit.data.question import Question
from ralfit.data.read import cells
from ralfit.data.read.table import Row
from ralfit.errors import InputError

_FORMATS = tuple(format_ for format_ in FORMATS if format_ is not Labelled)  # a label here judges the response


def read_responses(config: DataConfig, column: str, seed: int = 42) -> list[tuple[Question, str]]:
    """One pair a row, in the file's order. Rows with one question have one id."""
    questions: list[Question] = []
    responses: list[str] = []
    for reader, _ in read_sources(config, _FORMATS, response=column):
        table = reader.table
        written = dict(table.each(partial(_response, reader.layout.column("response"))))
        read = [one_question([(row, entry)], reader) for row, entry in reader.entries()]
        if lost := [drop for drop in table.dropped if drop.what == "row"]:
            raise InputError(f"{table.name}, row {lost[0].row} cannot be graded: {lost[0].reason}")
        questions += filter(None, read)
        responses += written.values()
    pairs = list(zip(grouped(questions), responses, strict=True))
    kept = random.Random(seed).sample(range(len(pairs)), min(config.limit or len(pairs), len(pairs)))
    return [pairs[index] for index in sorted(kept)]


def _response(column: str, row: Row) -> str:
    return cells.answer(row[column], column)
