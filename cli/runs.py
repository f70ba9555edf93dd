"""`ralfit runs`, `show` and `diff`."""

import argparse
from collections import Counter
from typing import TYPE_CHECKING, Any

from ralfit.cli.common import add_json, add_run_name, print_json, print_table

if TYPE_CHECKING:
    from ralfit.storage.runs import RunRecord, Runs


def register(commands: argparse._SubParsersAction) -> None:
    listing = commands.add_parser("runs", help="list the runs in the store")
    showing = commands.add_parser("show", help="a run's tasks, lineage and results")
    add_run_name(showing)
    diffing = commands.add_parser("diff", help="the options, artifacts and metrics in which two runs differ")
    add_run_name(diffing, "first")
    add_run_name(diffing, "second")
    for parser, handler in ((listing, list_runs), (showing, show), (diffing, diff)):
        add_json(parser)
        parser.set_defaults(handler=handler)


def open_runs() -> "Runs":
    from ralfit.storage.runs import Runs
    from ralfit.storage.store import Store

    return Runs(Store())


def list_runs(args: argparse.Namespace) -> None:
    runs = open_runs()
    rows = [_row(runs, record) for record in runs.all()]
    if args.json:
        print_json({"runs": rows})
    elif rows:
        print_table([list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        print(f"No runs in {runs.store.root} yet; start one with `ralfit run`.")


def show(args: argparse.Namespace) -> None:
    from ralfit.storage.history import lineage

    runs = open_runs()
    record = runs.get(args.run)
    result, origins = runs.describe(record), lineage(runs, record)
    if args.json:
        print_json(result | {"error": record.error, "config": record.config, "lineage": origins})
        return
    tasks = [[task.name, task.state, f"{task.seconds:.1f}", task.error or task.path] for task in runs.tasks(record.id)]
    print_table([["task", "state", "seconds", f"artifact in {runs.store.root}, or cause"], *tasks])
    print()
    facts = {"run": record.id, "status": record.status, "flow": record.flow, "error": record.error}
    facts |= {"model name": record.config["model"]["name"], "data source": record.config["data"]["source"]}
    facts |= {name: ", ".join(values) for name, values in origins.items()}
    print_table(fact for fact in facts.items() if fact[1])
    if record.status == "completed":
        from ralfit.report.terminal import print_result

        print()
        print_result(result)


def diff(args: argparse.Namespace) -> None:
    from ralfit.storage.history import differences

    runs = open_runs()
    first, second = runs.get(args.first), runs.get(args.second)
    found = differences(runs, first, second)
    if args.json:
        print_json({"runs": [first.id, second.id]} | found)
        return
    rows: list[list[Any]] = []
    for kind, changes in found.items():
        if changes:
            rows += [["", "", ""]] * bool(rows) + [[kind, first.id, second.id]]
            rows += [[f"  {name}", *map(_short, values)] for name, values in changes.items()]
    print_table(rows or [["The runs have the same options, artifacts and metrics."]])


def _row(runs: "Runs", record: "RunRecord") -> dict[str, Any]:
    states, config = Counter(task.state for task in runs.tasks(record.id)), record.config
    return {
        "run": record.id,
        "flow": record.flow,
        "status": record.status,
        "seconds": record.ended and round((record.ended - record.started).total_seconds()),
        "computed": states["computed"],
        "cached": states["cached"],
        "method": config["method"]["name"],
        "model": config["model"]["name"],
        "data": config["data"]["source"],
    }


def _short(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value
