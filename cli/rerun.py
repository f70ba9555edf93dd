"""`ralfit rerun`."""

import argparse
from fnmatch import fnmatchcase
from glob import escape
from typing import TYPE_CHECKING

from ralfit.cli.common import add_json, add_run_name
from ralfit.cli.run import launch
from ralfit.errors import InputError

if TYPE_CHECKING:
    from ralfit.storage.runs import TaskRecord


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("rerun", help="finish a run, or compute some of its tasks again")
    add_run_name(parser)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="such as train-fold0 or 'probe-*'; none: what failed")
    add_json(parser)
    parser.set_defaults(handler=rerun)


def rerun(args: argparse.Namespace) -> None:
    from ralfit.config import Config
    from ralfit.storage.runs import Runs, check_task_name
    from ralfit.storage.store import Store

    runs = Runs(Store())
    record = runs.get(args.run)
    if record.status == "running":
        raise InputError(f"run {record.id} is still running")
    tasks = runs.tasks(record.id)
    for pattern in args.tasks:
        check_task_name(pattern, [task.name for task in tasks])
    again = args.tasks or [name for pattern in record.rerun for name in _still_owed(pattern, tasks)]
    launch(record.flow, Config().changed(record.config), args.json, again, **record.arguments)


def _still_owed(pattern: str, tasks: "list[TaskRecord]") -> list[str]:
    """Of what a run was asked to compute again, the part that it did not get to."""
    reached = [task for task in tasks if fnmatchcase(task.name, pattern)]
    return [escape(task.name) for task in reached if task.state != "computed"] if reached else [pattern]
