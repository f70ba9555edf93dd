"""`ralfit runs`, `show` and `diff`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ralfit.cli.common import (
    JSON,
    RUN,
    open_runs,
    print_json,
)
from ralfit.report.text import print_table

if TYPE_CHECKING:
    from ralfit.storage.runs import RunRecord, Runs


@click.command()
@JSON
def runs(json: bool) -> None:
    """List the runs in the store."""
    runs = open_runs()
    rows = [_row(runs, record) for record in runs.all() if not record.source]
    if json:
        print_json({"runs": rows})
    elif rows:
        print_table([list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        print(f"No runs in {runs.store.root} yet; start one with `ralfit run`.")


@click.command()
@RUN
@JSON
def show(run: str, json: bool) -> None:
    """Show a run's tasks, lineage and results. RUN is an id, a unique start or end of one, or `last`."""
    from ralfit.storage.history import lineage

    runs = open_runs()
    record = runs.get(run)
    result, origins = runs.describe(record), lineage(runs, record)
    if json:
        print_json({**result, "error": record.error, "config": record.config, "lineage": origins})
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


@click.command()
@click.argument("names", nargs=2, metavar="RUN RUN")
@JSON
def diff(names: Sequence[str], json: bool) -> None:
    """Show the options, artifacts and metrics in which two runs differ."""
    from ralfit.storage.history import differences

    runs = open_runs()
    first, second = map(runs.get, names)
    found = differences(runs, first, second)
    if json:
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
    if isinstance(value, list) and len(value) == 2 and all(isinstance(each, float) for each in value):
        return f"{value[0]:.3f} to {value[1]:.3f}"
    return f"{value:.6g}" if isinstance(value, float) else value
