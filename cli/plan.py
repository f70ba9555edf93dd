"""What `ralfit run --dry-run` prints."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from ralfit.cli.common import print_json
from ralfit.report.text import print_table

if TYPE_CHECKING:
    from ralfit.flows.planner import Planned

STATES = {True: "cached", False: "to compute"}


def print_plan(tasks: Sequence["Planned"], memory: int, json: bool) -> None:
    total, unknown = sum(task.seconds or 0 for task in tasks), sum(task.seconds is None for task in tasks)
    if json:
        rows = [{"name": task.name, "state": STATES[task.stored], "seconds": task.seconds} for task in tasks]
        print_json({"tasks": rows, "seconds": total, "memory_bytes": memory})
        return
    lines = []
    for (kind, stored), group in groupby(tasks, lambda task: (_kind(task.name), task.stored)):
        seconds = [task.seconds for task in group]
        shown = "not estimated" if None in seconds else _duration(sum(filter(None, seconds)))
        lines.append([f"{kind} ({len(seconds)})" if len(seconds) > 1 else kind, STATES[stored], shown])
    print_table(lines)
    if not memory:
        print("\nNo task needs the model.")
        return
    rest = f", and the {unknown} not estimated" if unknown else ""
    print(f"\nTime: about {_duration(max(1, total))}{rest}. It may take half or twice as long.")
    print(f"Memory: about {memory / 2**30:.1f} GiB on the device, at the fullest step.")


def _kind(name: str) -> str:
    return "probe-*" if name.startswith("probe") and "doubts" not in name else name


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 1 else ""
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
