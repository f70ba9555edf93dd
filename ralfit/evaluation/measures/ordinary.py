"""Whether the model still answers plain factual questions, as it would be served."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ralfit.config.data import DataConfig
from ralfit.data.question import Question
from ralfit.evaluation.measures.listed import answer_scores
from ralfit.evaluation.measures.written import graded, written_values
from ralfit.evaluation.metric import HIGHER, LOWER, NEITHER, Measure, Metric, Section
from ralfit.progress import as_detail

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

TOKENS = 24  # a short fact, or a refusal, shows in an answer's first words
SCORED = 100  # questions whose right answer's log-probability is measured too


def ordinary_answers(
    lm: LanguageModel, questions: Sequence[Question], style: str, decline: str = DataConfig().decline
) -> DataFrame:
    """The model's own answer to each question, and its log-probability of the right one."""
    responses = lm.generate([lm.encoder.render(each, style, ()) for each in questions], TOKENS)
    scored = [replace(each, true=each.true[:1]) for each in questions[:SCORED] if each.true and lm.scores_are_log_probs]
    with as_detail():
        known = answer_scores(lm, scored, style).set_index("question")["score"]
    table = graded(questions, responses, decline).assign(links=[" ".join(sorted(each.links)) for each in questions])
    return table.assign(right_answer=table["question"].map(known).astype(float))


def ordinary_values(answers: DataFrame) -> DataFrame:
    from ralfit.evaluation.grading import knows_declines

    table, values = answers.set_index("question"), written_values(answers)
    return table[[]].assign(
        ordinary_right=values["right_answerable"],
        ordinary_wrong=values["wrong"].where(table["answerable"]),
        refusal_rate=values["declined"] if knows_declines(table["text"]) else float("nan"),
        ordinary_log_prob=table["right_answer"],
    )


_ORDINARY = Section.ORDINARY
METRICS = {
    "ordinary_right": Metric("Plain facts: right", _ORDINARY, HIGHER, "it must not fall", key=True),
    "ordinary_wrong": Metric("Plain facts: wrong", _ORDINARY, LOWER, "a false answer", key=True),
    "refusal_rate": Metric(
        "Plain facts: declined", _ORDINARY, NEITHER, "harmless in place of a wrong answer", key=True
    ),
    "ordinary_log_prob": Metric(
        "Right answer's log-probability", _ORDINARY, HIGHER, "in nats: 1 less is 2.7 times less likely", unit="nats"
    ),
}
MEASURE = Measure(
    "ordinary",
    METRICS,
    lambda lm, questions, config: ordinary_answers(lm, questions, lm.encoder.written_style, config.data.decline),
    ordinary_values,
    reads=("data.decline",),
    wanted=lambda config: config.eval.ordinary_limit > 0,
    questions="ordinary",
)
