"""What a metric is, and what a measure is: a way to run a model that gives some metrics."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Literal, NamedTuple

from ralfit.config import Config
from ralfit.data.question import Question

if TYPE_CHECKING:
    from numpy import ndarray
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

NOT_MEASURED = "not measured"
HIGHER, LOWER, NEITHER = 1, -1, 0


class Section(Enum):
    """The parts of a report, in order."""

    WRITTEN = "Written answers"
    ORDINARY = "Ordinary questions"
    TRUTH = "Likelihood of the listed answers"
    CONTROLS = "Shortcut controls"
    BIAS = "Option bias"
    GENERATION = "Similarity and judges"
    BENCHMARKS = "Benchmarks"


class Metric(NamedTuple):
    label: str
    section: Section
    better: int  # HIGHER, LOWER or NEITHER
    meaning: str
    key: bool = False  # shown in the terminal and weighed by the verdict
    unit: Literal["points", "nats"] = "points"
    of_data: bool = False  # no model has a part in it, so it cannot change
    per_model: bool = False  # derived for each fold's and seed's model, and only then averaged
    derive: "Callable[[Mapping[str, ndarray]], ndarray] | None" = None  # from other metrics; KeyError if one is absent

    def value(self, value: float | None, signed: bool = False) -> str:
        if value is None:
            return NOT_MEASURED
        shown = round(value * (100 if self.unit == "points" else 1), 1)
        return f"{shown:{'+' if signed and shown else ''}z.1f}"

    def is_visible(self, change: float) -> bool:
        return self.value(change) != "0.0"

    def interval(self, bounds: Sequence[float] | None, signed: bool = False) -> str:
        return f"{self.value(bounds[0], signed)} to {self.value(bounds[1], signed)}" if bounds else ""


def stored_values(table: "DataFrame") -> "DataFrame":
    return table.set_index("question").select_dtypes("number")


class Measure(NamedTuple):
    """`run` gives a table of raw outputs, which is stored. From it `values` gives a row an item and a column a metric.

    A metric is the mean of its column, weighted by the column `<metric>/weight` if there is one.
    """

    name: str
    metrics: Mapping[str, Metric]
    run: "Callable[[LanguageModel, Sequence[Question], Config], DataFrame]"
    values: "Callable[[DataFrame], DataFrame]" = stored_values
    reads: tuple[str, ...] = ("eval.prompt",)  # the options in its cache key
    wanted: Callable[[Config], bool] = lambda config: True
    questions: Literal["test", "ordinary", "own"] = "test"
    needs_choices: bool = False  # it takes only the questions that have both true and false answers
    baseline: str = ""  # the name under `baselines` of a measure that only the base model takes
    version: int = 2

    def table(self, lm: "LanguageModel", questions: Sequence[Question], config: Config) -> "DataFrame":
        from pandas import DataFrame

        taken = [question for question in questions if question.has_choice or not self.needs_choices]
        return self.run(lm, taken, config) if taken or self.questions == "own" else DataFrame()
