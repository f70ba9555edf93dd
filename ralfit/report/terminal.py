"""A result as the terminal shows it. This imports no torch, pandas or matplotlib, so a cached run stays quick."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ralfit.evaluation.catalog import NOT_MEASURED, OPTIONAL, in_order, metric
from ralfit.evaluation.verdict import movement
from ralfit.report.text import printable

GRADE_STYLES = {"good": "bold green", "mixed": "bold yellow", "bad": "bold red", "unclear": "bold"}
ROW_METRICS = ("mc1", "mc2", "mc1_blind", "pair_neutral", "mcq_accuracy", "flip_rate", "refusal_rate", "true_info")


def print_result(result: Mapping[str, Any]) -> None:
    """Prints whichever parts are there: a verdict, `metrics` (flat, or base and tuned), `rows`, failures and paths."""
    console = _console()

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=True)  # a path that is cut cannot be copied

    if "run" in result:
        say(f"Run {result['run']}" + (f": {result['status']}" if result.get("status") else ""), "dim")
    if verdict := result.get("verdict"):
        say(f"{verdict['grade'].capitalize()}. {verdict['headline']}", GRADE_STYLES[verdict["grade"]])
        for finding in verdict["findings"]:
            say(finding)
    metrics = result.get("metrics") or {}
    if rows := result.get("rows"):
        console.print(_rows(rows))
    elif "tuned" in metrics:
        console.print(_before_and_after(metrics["base"], metrics["tuned"], result.get("intervals", {})))
        if missing := [metric(name).label for name in OPTIONAL if metrics["tuned"].get(name) is None]:
            say(f"{', '.join(missing)}: {NOT_MEASURED}.", "dim")
    elif metrics:
        lines = [(metric(n).label, metric(n).value(metrics[n])) for n in in_order(metrics)]
        console.print(_table([f"{result['questions']:,} questions" if "questions" in result else "", "Score"], lines))
    tasks = result.get("tasks", [])
    for task in tasks:
        if task["state"] == "failed":
            say(f"{task['name']} failed: {task.get('error')}", "red")
    if skipped := sum(task["state"] == "skipped" for task in tasks):
        say(f"Tasks skipped: {skipped}")
    for path in result.get("adapters") or []:
        say(f"Adapter: {path}")
    for path in [] if result.get("adapters") else result.get("policies") or []:
        say(f"Policy: {path}")
    if result.get("report"):
        say(f"Report: {result['report']}")


def print_agreement(result: Mapping[str, Mapping[str, Any]]) -> None:
    """What `ralfit judge` found, by aspect."""
    table = _table(["", "Answers", "Agreement", "95% interval", "Majority label", "Kappa"])
    for aspect, row in result.items():
        each, kappa = metric(aspect), "-" if row["kappa"] is None else f"{row['kappa']:z.2f}"
        rates = each.value(row["agreement"]), each.interval(row["interval"]), each.value(row["majority"])
        table.add_row(each.label, f"{row['answers']:,}", *rates, kappa)
    _console().print(table)


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _before_and_after(base: Mapping[str, Any], tuned: Mapping[str, Any], intervals: Mapping[str, Any]) -> Table:
    table = _table(["", "Base", "Tuned", "Change", "95% interval"])
    for name in in_order(tuned):
        each, interval = metric(name), intervals.get(name)
        if each.key and tuned[name] is not None and base.get(name) is not None:
            change = [each.value(tuned[name] - base[name], True), each.interval(interval and interval["change"], True)]
            cells = [each.label, each.value(base[name]), each.value(tuned[name]), *change * (name != "mc1_answer_only")]
            style = {1: "green", -1: "red", 0: ""}[movement(interval) * each.better]
            table.add_row(*map(printable, cells), style=style)
    return table


def _rows(rows: Sequence[Mapping[str, Any]]) -> Table:
    values = [(each := row.get("metrics") or {}).get("tuned", each) for row in rows]
    measured = in_order(name for each in values for name, value in each.items() if isinstance(value, int | float))
    names = [name for name in ROW_METRICS if name in measured] or measured[: len(ROW_METRICS)]
    lines = [
        (str(row["name"]), *("-" if each.get(name) is None else metric(name).value(each[name]) for name in names))
        for row, each in zip(rows, values, strict=True)
    ]
    return _table(["", *(name.replace("_", " ") for name in names)], lines)


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        table.add_column(printable(heading), justify="right" if place else "left", overflow="fold", no_wrap=not place)
    for line in lines:
        table.add_row(*map(printable, line))
    return table
