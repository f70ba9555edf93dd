"""`ralfit compare`, `ralfit sweep` and `ralfit mcq-study`."""

import argparse
import re
from typing import TYPE_CHECKING

from ralfit.cli.common import parse_value, split_setting
from ralfit.cli.run import add_run_options, configuration, launch
from ralfit.errors import InputError

if TYPE_CHECKING:
    pass

_VALUE = re.compile(r"\[[^\]]*\]|[^,]+")  # a comma inside a list belongs to the list


def register(commands: argparse._SubParsersAction) -> None:
    parser = _add(commands, "compare", "train and score several methods on the same splits")
    parser.add_argument("--methods", type=_listed, metavar="A,B,...", help="default: all")
    parser.set_defaults(handler=compare)
    parser = _add(commands, "sweep", "vary options and plot the scores")
    parser.add_argument(
        "--over",
        nargs="+",
        action="extend",
        default=[],
        metavar="SECTION.KEY=V1,V2",
        help="values to try; the first option runs along the plot's axis",
    )
    parser.set_defaults(handler=sweep)
    parser = _add(commands, "mcq-study", "how a true/false training set's make-up shapes option bias")
    parser.add_argument("--sets", type=_listed, metavar="A,B,...", help="such as doubled-tf-swapped; default: all")
    parser.set_defaults(handler=mcq_study, recipe="mcq-study")


def compare(args: argparse.Namespace) -> None:
    from ralfit.flows.points import METHOD, points
    from ralfit.methods.table import METHODS

    if args.method and args.methods:
        raise InputError("give --methods or --method, not both")
    config, methods = configuration(args), args.methods or ([args.method] if args.method else list(METHODS))
    points(config, {METHOD: methods}, args.seeds)
    launch("compare", config, args.json, methods=methods, seeds=args.seeds)


def sweep(args: argparse.Namespace) -> None:
    from ralfit.flows.parameters import SHORTCUTS
    from ralfit.flows.points import points, sweep_plan

    given = {key: list(map(parse_value, _listed(text))) for key, text in map(split_setting, args.over)}
    if len(given) < len(args.over):
        raise InputError("an option is given to --over twice; list its values with commas")
    config, (over, seeds) = configuration(args), sweep_plan(args.recipe, given, args.seeds, args.seed)
    if fixed := [name for name, key in SHORTCUTS.items() if key in over and getattr(args, name) is not None]:
        raise InputError(f"the sweep varies {SHORTCUTS[fixed[0]]}: give its values with --over, not --{fixed[0]}")
    points(config, over, seeds)
    launch("sweep", config, args.json, over=over, seeds=seeds)


def mcq_study(args: argparse.Namespace) -> None:
    from ralfit.data.mcq.study import chosen_sets
    from ralfit.flows.points import seeded

    if args.method not in (None, "lora-sft") or args.folds not in (None, 1):
        raise InputError("mcq-study trains a plain LoRA on one split of each set; repeat it with --seeds")
    config = configuration(args)
    seeded(config, args.seeds)
    result = launch("mcq-study", config, args.json, sets=chosen_sets(args.sets), seeds=args.seeds)
    if not args.json:
        for finding in result["findings"]:
            print(finding)


def _add(commands: argparse._SubParsersAction, name: str, purpose: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=purpose)
    add_run_options(parser)
    parser.add_argument("--seeds", type=seeds, metavar="S1,S2,...", help="repeat under each of these seeds")
    return parser


def seeds(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def _listed(text: str) -> list[str]:
    values = [each.strip() for each in _VALUE.findall(text) if each.strip()]
    if not values:
        raise InputError(f"expected values with commas between them, not {text!r}")
    return values
