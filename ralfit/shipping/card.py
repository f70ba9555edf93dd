"""What an export says about itself: its ralfit.json and its model card."""

import json
import re
from typing import TypedDict

from jinja2 import Environment, PackageLoader, StrictUndefined

from ralfit.config import Config, dotted
from ralfit.evaluation.catalog import in_order, metric
from ralfit.evaluation.results import Interval, Metrics, Verdict
from ralfit.shipping.privacy import public_name, without_folders


class Data(TypedDict):
    name: str
    questions: int
    digest: str


class Facts(TypedDict):
    """Of the run that trained the adapter."""

    run: str
    model_identity: str
    data: Data
    refit: bool
    folds: int
    questions: int  # held out
    metrics: dict[str, Metrics]
    intervals: dict[str, Interval]
    verdict: Verdict
    notices: list[str]


class Check(TypedDict):
    dtype: str
    max_logit_difference: float
    share_of_effect: float


class Exported(Facts):
    format: str
    max_rank: int | None
    check: Check
    prompt: str
    serve: str  # lines for a shell
    files: list[str]


def model_card(config: Config, summary: Exported, style: str) -> str:
    templates = Environment(loader=PackageLoader("ralfit.shipping", "."), trim_blocks=True, undefined=StrictUndefined)
    templates.filters |= {"text": _as_text, "quoted": json.dumps, "code": _as_code}
    base, tuned = summary["metrics"]["base"], summary["metrics"]["tuned"]
    rows = [
        (each.label, each.value(base[name]), each.value(tuned[name]), each.interval(interval["change"], True))
        for name in in_order(tuned)
        if (each := metric(name)).key and (interval := summary["intervals"].get(name))
    ]
    recipe = dotted(config.model_dump(include={"seed", "probe", "allocate", "train"}, exclude_none=True))
    recipe |= dotted({"method": {"name": config.method.name} | config.method.own.model_dump(exclude={"data"})})
    return templates.get_template("card.md.jinja").render(
        summary,
        model=public_name(config.model.name),
        rows=rows,
        recipe=without_folders(recipe, config),
        chat=style == "chat",
        decline=config.data.decline,
    )


def _as_text(value: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&#])", r"\\\1", " ".join(str(value).split()))


def _as_code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
