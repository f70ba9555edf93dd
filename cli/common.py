"""Options and output that several commands share."""

import json
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from ralfit.flows.typed import parse_value, split_settings

if TYPE_CHECKING:
    from ralfit.storage.runs import Runs


def _options(context: click.Context, flag: click.Parameter, settings: Sequence[str]) -> dict[str, object]:
    return {key: parse_value(text) for key, text in split_settings(settings)}


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda function: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


JSON = click.option("--json", is_flag=True, help="Print one JSON object.")
SET = click.option(
    "--set", "options", multiple=True, callback=_options, metavar="KEY=VALUE...", help="Change any option."
)
MODEL = click.option("--model", help="A Hub name or a folder.")
DATA = click.option("--data", help="handbook, starter, truthfulqa, a Hub name, a file or a folder of folds.")
SEED = click.option("--seed", type=int, help="Seeds every random choice.")
SAMPLE = together(
    click.option("--limit", type=int, help="Use a seeded sample of this many questions."), SEED, SET, JSON
)
RUN = click.argument("run")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def open_runs() -> "Runs":
    from ralfit.storage.runs import Runs
    from ralfit.storage.store import Store

    return Runs(Store())
