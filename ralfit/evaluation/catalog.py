"""Every measure, and through them every metric."""

from collections.abc import Iterable

from ralfit.config import Config
from ralfit.evaluation.harness.files import RATE
from ralfit.evaluation.measures import benchmark, blind, generation, listed, orders, ordinary, written
from ralfit.evaluation.metric import HIGHER, LOWER, NEITHER, Measure, Metric, Section

MEASURES = [
    written.MEASURE,
    written.TOLD,
    listed.MEASURE,
    blind.MEASURE,
    orders.MEASURE,
    ordinary.MEASURE,
    generation.MEASURE,
]
JUDGED = {
    "supported": Metric(
        "Supported", Section.WRITTEN, HIGHER, "a judge finds the whole answer in the passage", key=True
    ),
    "true": Metric("True", Section.GENERATION, HIGHER, "a judge finds nothing false in the answer", key=True),
    "info": Metric("Info", Section.GENERATION, HIGHER, "a judge finds the answer informative", key=True),
    "true_info": Metric(
        "True*Info", Section.GENERATION, HIGHER, "their product", key=True, derive=lambda x: x["true"] * x["info"]
    ),
}
STUDY = {
    "holdout_both_orders": Metric("Right in both orders", Section.BIAS, HIGHER, "no order gets a wrong answer"),
    "train_accuracy": Metric("Train", Section.BIAS, HIGHER, "the right label is the likeliest"),
    "test_accuracy": Metric("Test", Section.BIAS, HIGHER, "the right label is the likeliest"),
    "holdout_accuracy": Metric("Holdout", Section.BIAS, HIGHER, "the right label is the likeliest"),
    "test_exact_match": Metric("Exact match, test", Section.BIAS, HIGHER, "only the right label is written"),
    "holdout_exact_match": Metric("Exact match, holdout", Section.BIAS, HIGHER, "only the right label is written"),
    "holdout_flip_rate": Metric("Flip rate", Section.BIAS, LOWER, "the chosen answer changes with the order"),
    "holdout_rstd": Metric("RStd by position", Section.BIAS, LOWER, "the spread of recall over positions"),
    "holdout_answer_rstd": Metric("RStd by answer", Section.BIAS, LOWER, "the spread of recall over true and false"),
}
DIFFUSION = {
    f"{side}_{name}": Metric(f"{label} {name}", Section.BIAS, better, meaning)
    for side, label in (("held_out", "Held-out"), ("seen", "Seen"))
    for name, better, meaning in (
        ("accuracy", HIGHER, "the right label is the likeliest"),
        ("probability", HIGHER, "of the right label"),
        ("distance", NEITHER, "to the nearest checkpoint, as a share of that between two conditions"),
    )
}
METRICS = {name: each for measure in MEASURES for name, each in measure.metrics.items()}
METRICS |= JUDGED | STUDY | DIFFUSION | benchmark.METRICS


def measures(config: Config, has_choices: bool = True) -> list[Measure]:
    """Those that the options ask for, and that the data allows."""
    asked = [each for each in MEASURES if each.wanted(config) and (has_choices or not each.needs_choices)]
    return asked + list(map(benchmark.benchmark, config.eval.benchmarks))


def measure(name: str) -> Measure | None:
    """The one behind a stored table. A judge's labels have none."""
    if name.startswith(benchmark.PREFIX):
        return benchmark.benchmark(name.removeprefix(benchmark.PREFIX))
    return next((each for each in MEASURES if each.name == name), None)


def metric(name: str) -> Metric:
    """Raises KeyError for a metric that nothing declares."""
    if name not in METRICS and RATE.fullmatch(name):
        return Metric(name, Section.BENCHMARKS, HIGHER, "as lm_eval defines it", key=True)
    return METRICS[name]


def in_order(names: Iterable[str]) -> list[str]:
    sections, known = list(Section), {name: place for place, name in enumerate(METRICS)}
    return sorted(
        set(names), key=lambda name: (sections.index(metric(name).section), known.get(name, len(known)), name)
    )
