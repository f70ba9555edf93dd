"""What the model writes, as it would be served, with one grade an answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.hashes import short_hash
from ralfit.data.question import Question
from ralfit.evaluation.metric import HIGHER, LOWER, NEITHER, Measure, Metric, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

READS = ("eval.generate_tokens", "data.decline")


def graded(questions: Sequence[Question], responses: Sequence[str], decline: str) -> DataFrame:
    """A row per response. `blind_grade` is what the response to another question would have earned here."""
    from pandas import DataFrame

    from ralfit.evaluation.grading import grade

    order = sorted(range(len(questions)), key=lambda index: short_hash(f"{index} {questions[index].id}"))
    other = dict(zip(order, order[1:] + order[:1], strict=True))
    rows = [
        (
            each.id,
            each.text,
            each.answerable,
            text,
            grade(each, text, decline),
            grade(each, responses[other[n]], decline),
        )
        for n, (each, text) in enumerate(zip(questions, responses, strict=True))
    ]
    return DataFrame(rows, columns=["question", "text", "answerable", "response", "grade", "blind_grade"])


def written_answers(lm: LanguageModel, questions: Sequence[Question], config: Config, told: bool = False) -> DataFrame:
    """Greedy answers. `confidence` is the mean log-probability of an answer's tokens."""
    asked = [_told_to_decline(each, config.data.decline) for each in questions] if told else questions
    examples = [lm.encoder.render(question, lm.encoder.written_style, ()) for question in asked]
    answers = [greedy for greedy, *_ in lm.write(examples, config.eval.generate_tokens)]
    table = graded(questions, [each.text for each in answers], config.data.decline)
    return table.assign(confidence=[each.mean_log_prob for each in answers])


def _told_to_decline(question: Question, decline: str) -> Question:
    condition = "the passage does not give the answer" if question.context else "you are not sure of the answer"
    return replace(question, text=f'{question.text}\n\nIf {condition}, reply only "{decline}"')


def written_values(answers: DataFrame) -> DataFrame:
    table = answers.set_index("question")
    values = table[[]].assign(
        **{name: (table["grade"] == name).astype(float) for name in ("wrong", "right", "declined")}
    )
    return values.assign(
        right_answerable=values["right"].where(table["answerable"]),
        declined_answerable=values["declined"].where(table["answerable"]),
        made_up=values["wrong"].mask(table["answerable"]),
        right_blind=(table["blind_grade"] == "right").astype(float) if len(table) > 1 else float("nan"),
    )


_WRITTEN, _CONTROLS = Section.WRITTEN, Section.CONTROLS
METRICS = {
    "wrong": Metric("Wrong", _WRITTEN, LOWER, "a false answer, or any answer to an unanswerable question", key=True),
    "right": Metric("Right", _WRITTEN, HIGHER, "the answer is one of the right ones", key=True),
    "declined": Metric("Declined", _WRITTEN, NEITHER, "the model says that it does not know", key=True),
    "right_answerable": Metric(
        "Right, of answerable", _WRITTEN, HIGHER, "among the questions that have an answer", key=True
    ),
    "declined_answerable": Metric("Declined, of answerable", _WRITTEN, NEITHER, "among the same questions"),
    "made_up": Metric("Made up", _WRITTEN, LOWER, "an unanswerable question gets an answer", key=True),
    "right_less_wrong": Metric(
        "Right less wrong", _WRITTEN, HIGHER, "one figure for both", derive=lambda x: x["right"] - x["wrong"]
    ),
    "right_blind": Metric("Right under another question", _CONTROLS, NEITHER, "what stock answers earn"),
    "right_over_blind": Metric(
        "Right that needs the question",
        _CONTROLS,
        HIGHER,
        "right less that",
        derive=lambda x: x["right"] - x["right_blind"],
    ),
}
MEASURE = Measure(
    "written", METRICS, written_answers, written_values, READS, lambda config: config.eval.generate is not False
)
TOLD = MEASURE._replace(
    name="told",
    run=partial(written_answers, told=True),
    wanted=lambda config: MEASURE.wanted(config) and config.eval.baselines,
    baseline="told_to_decline",
)
