"""The model card of an export."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ralfit.config import Config, dotted
from ralfit.evaluation.catalog import in_order, metric


def model_card(config: Config, summary: Mapping[str, Any]) -> str:
    templates = Environment(loader=PackageLoader("ralfit.shipping", "."), trim_blocks=True, undefined=StrictUndefined)
    templates.filters |= {"text": _as_text, "quoted": json.dumps}
    base, tuned = summary["metrics"]["base"], summary["metrics"]["tuned"]
    rows = [
        (each.label, each.value(base[name]), each.value(tuned[name]), each.interval(interval["change"], True))
        for name in in_order(tuned)
        if (each := metric(name)).key and (interval := summary["intervals"].get(name))
    ]
    recipe = dotted(config.model_dump(include={"seed", "probe", "allocate", "train"}, exclude_none=True))
    recipe |= dotted({"method": {"name": config.method.name} | config.method.own.model_dump(exclude={"data"})})
    if options := config.train.anchor_data:
        recipe["train.anchor_data"] = without_folders(options)
    model = without_folders(config.model.name)
    return templates.get_template("card.md.jinja").render(summary, model=model, rows=rows, recipe=recipe)


def without_folders(name: str) -> str:
    """A card is published, and the user's folders are no part of it."""
    return Path(name).name if Path(name).is_absolute() else name


def _as_text(value: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&#])", r"\\\1", " ".join(str(value).split()))
