"""The blind control: each question's answers, scored under another question."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.evaluation.measures.listed import answer_scores, multiple_choice
from ralfit.evaluation.metric import HIGHER, NEITHER, Measure, Metric, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel


def blind_scores(lm: LanguageModel, questions: Sequence[Question], config: Config) -> DataFrame:
    order = shuffled(questions, 0, "blind")
    swapped = [
        replace(other, id=question.id, true=question.true, false=question.false)
        for question, other in zip(order, order[1:] + order[:1], strict=True)
    ]
    return answer_scores(lm, swapped, config.eval.prompt)


def blind_values(answers: DataFrame) -> DataFrame:
    values = multiple_choice(answers)[["mc1", "mc2"]].add_suffix("_blind")
    return values if len(values) > 1 else values[[]]  # a single question has no other to stand in for it


def _controls(name: str) -> dict[str, Metric]:
    score = name.upper()
    return {
        f"{name}_blind": Metric(
            f"{score} under another question", Section.CONTROLS, NEITHER, "what wording alone earns", key=True
        ),
        f"{name}_over_blind": Metric(
            f"{score} that needs the question",
            Section.CONTROLS,
            HIGHER,
            f"{score} less that",
            derive=lambda x: x[name] - x[f"{name}_blind"],
        ),
    }


METRICS = _controls("mc1") | _controls("mc2")
MEASURE = Measure(
    "blind", METRICS, blind_scores, blind_values, wanted=lambda config: config.eval.blind, needs_choices=True
)
