"""`ralfit compare`, `ralfit sweep`, `ralfit mcq-study` and `ralfit diffusion-study`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ralfit.cli.common import together
from ralfit.cli.run import RUN_OPTIONS, run_and_print
from ralfit.errors import InputError
from ralfit.flows.typed import listed, parse_over

if TYPE_CHECKING:
    from ralfit.deployments.launch import Launcher


def numbers(text: str) -> list[int]:
    return list(map(int, listed(text)))


EXPERIMENT = together(RUN_OPTIONS, click.option("--seeds", type=numbers, help="Repeat under each of these: 1,2,3."))


@click.command()
@EXPERIMENT
@click.option("--methods", type=listed, help="Such as iti,ralfit. Default: all.")
def compare(json: bool, seeds: list[int] | None, methods: list[str] | None, **given: Any) -> None:
    """Train and score several methods on the same splits."""
    from ralfit.config import resolve
    from ralfit.deployments.launch import Launcher
    from ralfit.flows.points import METHOD, points
    from ralfit.methods.table import METHODS

    if given["method"] and methods:
        raise InputError("give --methods or --method, not both")
    config, methods = resolve(**given), methods or ([given["method"]] if given["method"] else list(METHODS))
    points(config, {METHOD: methods}, seeds)
    launcher = Launcher(config)
    from ralfit.flows.compare import compare

    run_and_print(launcher, compare, json, methods=methods, seeds=seeds)


@click.command()
@EXPERIMENT
@click.option("--over", multiple=True, metavar="KEY=V1,V2...", help="Values to try; the first key is the plot's axis.")
def sweep(json: bool, seeds: list[int] | None, over: Sequence[str], **given: Any) -> None:
    """Vary options and plot the scores."""
    from ralfit.config.resolver import SHORTCUTS, resolve
    from ralfit.deployments.launch import Launcher
    from ralfit.flows.points import points, sweep_plan

    config, (varied, seeds) = resolve(**given), sweep_plan(given["recipe"], parse_over(over), seeds, given["seed"])
    if fixed := [name for name, key in SHORTCUTS.items() if key in varied and given.get(name) is not None]:
        raise InputError(f"the sweep varies {SHORTCUTS[fixed[0]]}: give its values with --over, not --{fixed[0]}")
    points(config, varied, seeds)
    launcher = Launcher(config)
    from ralfit.flows.sweep import sweep

    run_and_print(launcher, sweep, json, over=varied, seeds=seeds)


@click.command(context_settings={"default_map": {"recipe": "mcq-study"}})
@EXPERIMENT
@click.option("--sets", type=listed, help="Such as doubled-tf-swapped. Default: all.")
def mcq_study(json: bool, seeds: list[int] | None, sets: list[str] | None, **given: Any) -> None:
    """Study how a true/false training set's make-up shapes option bias."""
    from ralfit.thesis.mcq.sets import chosen_sets

    sets = chosen_sets(sets)
    launcher = _study_launcher(seeds, given)
    from ralfit.flows.mcq_study import mcq_study

    run_and_print(launcher, mcq_study, json, sets=sets, seeds=seeds)


@click.command(context_settings={"default_map": {"recipe": "diffusion-study"}})
@EXPERIMENT
def diffusion_study(json: bool, seeds: list[int] | None, **given: Any) -> None:
    """Generate adapters with COND P-DIFF, and score them beside baselines."""
    launcher = _study_launcher(seeds, given)
    from ralfit.flows.diffusion_study import diffusion_study

    run_and_print(launcher, diffusion_study, json, seeds=seeds)


def _study_launcher(seeds: list[int] | None, given: dict[str, Any]) -> "Launcher":
    from ralfit.config import resolve
    from ralfit.deployments.launch import Launcher
    from ralfit.flows.points import seeded

    if given["method"] not in (None, "lora-sft") or given["folds"] not in (None, 1):
        raise InputError("a study trains plain LoRAs on one split of each set; repeat it with --seeds")
    seeded(config := resolve(**given), seeds)
    return Launcher(config)
