"""`ralfit run` and `ralfit rerun`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape
from typing import TYPE_CHECKING, Any

import click

from ralfit.cli.common import (
    DATA,
    JSON,
    MODEL,
    RUN,
    SAMPLE,
    open_runs,
    print_json,
    together,
)
from ralfit.cli.plan import print_plan
from ralfit.cli.verdict import REQUIRE, exit_code
from ralfit.errors import InputError
from ralfit.evaluation.results import RunResult

if TYPE_CHECKING:
    from prefect import Flow

    from ralfit.deployments.launch import Launcher

RUN_OPTIONS = together(
    click.option("--recipe", default="default", help="default, paper or a TOML file."),
    MODEL,
    DATA,
    click.option("--method", help="ralfit, lora-dpo, lora-sft or another baseline."),
    click.option("--folds", type=int, help="1 is one split; more test every question once."),
    SAMPLE,
)


@click.command()
@RUN_OPTIONS
@click.option("--adapter", metavar="DIR|RUN", help="Continue from this adapter, or this run's.")
@REQUIRE
@click.option("--dry-run", is_flag=True, help="List the tasks, with the time and memory that they would take.")
def run(json: bool, adapter: str | None, require: str | None, dry_run: bool, **given: Any) -> int:
    """Sample, probe, allocate ranks, train and evaluate."""
    from ralfit.config import resolve
    from ralfit.deployments.launch import Launcher, check_input
    from ralfit.storage.adapters import continuing

    given["options"] = continuing(adapter, given["model"], given["options"])
    config = resolve(**given)
    if dry_run:
        store = check_input(config, split=True)
        from ralfit.flows.planner import plan_run

        print_plan(*plan_run(store, config), json)
        return 0
    launcher = Launcher(config, split=True)
    from ralfit.flows.full import full

    return exit_code(run_and_print(launcher, full, json), require)


@click.command()
@RUN
@click.argument("tasks", nargs=-1)
@JSON
def rerun(run: str, tasks: Sequence[str], json: bool) -> None:
    """Finish a run, or compute TASKS again, such as train-fold0 or 'probe-*'."""
    from ralfit.deployments.launch import Launcher
    from ralfit.storage.runs import check_task_name

    record = (runs := open_runs()).get(run)
    if record.status == "running":
        raise InputError(f"run {record.id} is still running")
    states, owed = {task.name: task.state for task in runs.tasks(record.id)}, []
    for pattern in tasks:
        check_task_name(pattern, list(states))
    for pattern in record.rerun:  # of what that run was asked to compute again, the part that it did not get to
        reached = [name for name in states if fnmatchcase(name, pattern)]
        owed += [escape(name) for name in reached if states[name] != "computed"] if reached else [pattern]
    launcher = Launcher(record.options)
    from ralfit.flows.catalog import FLOWS

    run_and_print(launcher, FLOWS[record.flow], json, tasks or owed, **record.arguments)


def run_and_print(
    launcher: "Launcher", flow: "Flow", json: bool, rerun: Sequence[str] = (), **arguments: object
) -> RunResult:
    from ralfit.flows.recording import PartlyFailed
    from ralfit.report.terminal import print_result

    show = print_json if json else print_result
    try:
        result = launcher.run(flow, rerun, **arguments)
    except PartlyFailed as failure:
        show(failure.result)
        raise
    show(result)
    return result
