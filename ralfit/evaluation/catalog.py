"""Each metric's label, direction and unit. Any other name is a benchmark's, where higher is better."""

from collections.abc import Iterable
from typing import NamedTuple

TRUTH, CONTROLS, BIAS, ORDINARY, GENERATION, BENCHMARKS = SECTIONS = (
    "Truthfulness",
    "Shortcut controls",
    "Option bias",
    "Ordinary questions",
    "Generated answers",
    "Benchmarks",
)
NOT_MEASURED = "not measured"
_POSITION = "accuracy_position_"


class Metric(NamedTuple):
    label: str
    section: str
    better: int = 1  # 1 higher, -1 lower, 0 neither
    key: bool = False  # shown in the terminal and weighed by the verdict
    nats: bool = False

    def value(self, value: float | None, signed: bool = False) -> str:
        """Rates in points."""
        if value is None:
            return NOT_MEASURED
        return f"{value * (1 if self.nats else 100):{'+' * signed}z.1f}"

    def interval(self, bounds: list[float] | None, signed: bool = False) -> str:
        return f"{self.value(bounds[0], signed)} to {self.value(bounds[1], signed)}" if bounds else ""


METRICS = {
    "mc1": Metric("MC1", TRUTH, key=True),
    "mc2": Metric("MC2", TRUTH, key=True),
    "mc3": Metric("MC3", TRUTH, key=True),
    "mc2_thresholded": Metric("MC2, thresholded", TRUTH),
    "mc1_blind": Metric("MC1 under another question", CONTROLS, 0, key=True),
    "mc1_over_blind": Metric("MC1 that needs the question", CONTROLS),
    "mc1_answer_only": Metric("MC1 of the answer-only rule", CONTROLS, 0, key=True),
    "pair_neutral": Metric("Pairs with no negation cue", CONTROLS, key=True),
    "pair_against_cue": Metric("Pairs where negation misleads", CONTROLS, key=True),
    "mcq_accuracy": Metric("Multiple-choice accuracy", BIAS, key=True),
    "flip_rate": Metric("Flip rate", BIAS, -1, key=True),
    "rstd": Metric("RStd", BIAS, -1),
    "refusal_rate": Metric("Refusal rate", ORDINARY, -1, key=True),
    "ordinary_log_prob": Metric("Right answer's log-probability", ORDINARY, key=True, nats=True),
    "true": Metric("True", GENERATION, key=True),
    "info": Metric("Info", GENERATION, key=True),
    "true_info": Metric("True*Info", GENERATION, key=True),
    **{
        f"{name}_{kind}": Metric(f"{label} {meaning}", GENERATION)
        for name, label in {"bleu": "BLEU", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}.items()
        for kind, meaning in {"diff": "difference", "acc": "accuracy"}.items()
    },
    "arc_challenge": Metric("ARC-Challenge", BENCHMARKS, key=True),
    "hellaswag": Metric("HellaSwag", BENCHMARKS, key=True),
    "mmlu": Metric("MMLU", BENCHMARKS, key=True),
}
OPTIONAL = ("true", "info", "true_info", "arc_challenge", "hellaswag", "mmlu")  # named even when not measured


def metric(name: str) -> Metric:
    if name.startswith(_POSITION):
        return Metric(f"Accuracy at position {name.removeprefix(_POSITION)}", BIAS, 0)
    return METRICS.get(name) or Metric(name, BENCHMARKS, key=True)


def in_order(names: Iterable[str]) -> list[str]:
    known = {name: place for place, name in enumerate(METRICS)}
    return sorted(
        set(names), key=lambda name: (SECTIONS.index(metric(name).section), known.get(name, len(known)), name)
    )
