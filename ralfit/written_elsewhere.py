"""Grades answers that no model in this process wrote: a column of a file, or a served model's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ralfit import preflight
from ralfit.api import add_labels
from ralfit.config import Config
from ralfit.data.corpus import read_corpus
from ralfit.data.misses import retrieval_misses
from ralfit.data.prompts import as_served, turns
from ralfit.data.question import Question
from ralfit.data.responses import read_responses
from ralfit.evaluation.judges.endpoint import Endpoint
from ralfit.evaluation.measures.written import graded
from ralfit.progress import notice

if TYPE_CHECKING:
    from ralfit.evaluation.scores import Scores


def stored_answers(config: Config, column: str) -> "Scores":
    """Every row counts, also where several answer one question."""
    preflight.check(config)
    rows = read_responses(config.data, column, config.seed)
    questions = [replace(question, id=f"{question.id}-{number}") for number, (question, _) in enumerate(rows)]
    return _scores(config, questions, [response for _, response in rows])


def served_answers(config: Config, model: str) -> "Scores":
    preflight.check(config)
    endpoint, corpus = Endpoint(config.eval.judge, "ENDPOINT"), read_corpus(config.data, config.seed)
    preflight.try_judges(config)
    for message in corpus.notices:
        notice(message)
    misses = retrieval_misses(corpus.questions, config.data.misses, config.seed)
    questions = [as_served(question, config.data) for question in corpus.questions + misses]
    return _scores(config, questions, endpoint.chat(model, list(map(turns, questions)), config.eval.generate_tokens))


def _scores(config: Config, questions: Sequence[Question], responses: Sequence[str]) -> "Scores":
    from ralfit.evaluation.scores import Scores

    written = graded(questions, responses, config.data.decline)
    tables = {"written": written, "generation": written[["question", "response"]]}  # True and Info judge the second
    add_labels(config, questions, [tables])
    return Scores(questions, [], [tables])
