"""Which tables an evaluation makes, as plain data: a cached run reads this without importing torch."""

from typing import Any, Literal, NamedTuple

from ralfit.config import Config


class Measure(NamedTuple):
    function: str  # "file.function" under ralfit.evaluation, called with a respondent, questions and the options
    options: dict[str, Any]
    questions: Literal["test", "ordinary"] = "test"
    version: int = 1


def measures(config: Config) -> dict[str, Measure]:
    options, style = config.eval, {"style": config.eval.prompt}
    plan = {"answers": Measure("measures.answer_scores", style)}
    if options.blind:
        plan["blind"] = Measure("measures.blind_scores", style | {"seed": 0})
    if options.orders:
        plan["orders"] = Measure("measures.order_scores", {"labels": config.data.mcq.labels})
    if options.ordinary_limit:
        plan["ordinary"] = Measure("measures.ordinary_answers", style, "ordinary")
    return plan


def check(config: Config) -> None:
    """Raises InputError for evaluation options that could not run. Loads no model."""
