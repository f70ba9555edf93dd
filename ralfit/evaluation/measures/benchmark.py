"""A task of lm_eval. It brings its own questions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.evaluation.metric import HIGHER, Measure, Metric, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

PREFIX = "benchmark-"
METRICS = {
    name: Metric(label, Section.BENCHMARKS, HIGHER, "accuracy", key=True)
    for name, label in {"arc_challenge": "ARC-Challenge", "hellaswag": "HellaSwag", "mmlu": "MMLU"}.items()
}


def weighted(items: DataFrame) -> DataFrame:
    """The weights make a group's score the plain mean of its tasks."""
    rates = items.set_index("question").select_dtypes("number")
    counts = rates.groupby(items["task"].to_numpy()).transform("count").clip(lower=1)
    return rates.join((1 / counts).add_suffix("/weight"))


def benchmark(name: str) -> Measure:
    def run(lm: LanguageModel, _: Sequence[Question], config: Config) -> DataFrame:
        from ralfit.evaluation.harness.benchmarks import load_benchmark, score_benchmark

        options = config.eval
        task = load_benchmark(name, options.benchmark_data, options.benchmark_limit, options.shots, options.fixed_shots)
        return score_benchmark(lm, task)

    reads = ("eval.benchmark_limit", "eval.shots", "eval.fixed_shots")
    return Measure(PREFIX + name, METRICS, run, weighted, reads, questions="own")
