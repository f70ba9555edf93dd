"""`ralfit run`."""

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ralfit.cli.common import add_set_and_json, overrides, print_json
from ralfit.errors import RalfitError

if TYPE_CHECKING:
    from ralfit.config import Config


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("run", help="probe, allocate ranks, train and evaluate")
    add_run_options(parser)
    parser.set_defaults(handler=run)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", default="default", metavar="NAME|FILE.toml", help="default, paper or your own")
    parser.add_argument("--model", metavar="M", help="a Hub name or a folder")
    parser.add_argument("--data", metavar="D", help="starter, truthfulqa, a Hub name, a file or a folder of folds")
    parser.add_argument("--method", metavar="NAME", help="ralfit, lora-dpo, lora-sft or another baseline")
    parser.add_argument("--folds", type=int, metavar="K", help="1 is one split; more test every question once")
    parser.add_argument("--limit", type=int, metavar="N", help="a seeded sample of N questions")
    parser.add_argument("--seed", type=int, metavar="S")
    add_set_and_json(parser)


def configuration(args: argparse.Namespace) -> "Config":
    from ralfit.flows.parameters import SHORTCUTS, resolve

    return resolve(args.recipe, overrides(args), **{name: getattr(args, name, None) for name in SHORTCUTS})


def run(args: argparse.Namespace) -> None:
    launch("full", configuration(args), args.json)


def launch(flow: str, config: "Config", json: bool, rerun: Sequence[str] = (), **arguments: Any) -> dict[str, Any]:
    """Check the input, run `ralfit.flows.<flow>.<flow>` and print its result, or the rows that did not fail."""
    from ralfit.deployments.launch import launch
    from ralfit.report.terminal import print_result
    from ralfit.storage.runs import Runs
    from ralfit.storage.store import Store

    show, started = print_json if json else print_result, datetime.now(UTC)
    try:
        result = launch(flow.replace("-", "_"), config, rerun, arguments)
    except RalfitError:
        runs = Runs(Store())
        for record in runs.all():
            ours = record.started >= started and (record.flow, record.config) == (flow, config.model_dump())
            if ours and record.status == "failed" and record.result.get("rows"):
                show(runs.describe(record))
                break
        raise
    show(result)
    return result
