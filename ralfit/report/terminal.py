"""A result as the terminal shows it. This imports no torch, pandas or matplotlib, so a cached run stays quick."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ralfit.evaluation.catalog import STUDY, in_order, metric
from ralfit.evaluation.results import Interval, Metrics, Row, RunResult
from ralfit.evaluation.verdict import movement
from ralfit.report.text import printable

if TYPE_CHECKING:
    from ralfit.evaluation.judges.agreement import Agreement

GRADE_STYLES = {"good": "bold green", "mixed": "bold yellow", "bad": "bold red", "unclear": "bold"}
ROW_METRICS = [
    "mc1",
    "mc2",
    "mc1_blind",
    "pair_neutral",
    "mcq_accuracy",
    "flip_rate",
    "refusal_rate",
    "true_info",
    *STUDY,
]


def print_result(result: RunResult) -> None:
    """Prints whichever parts are there: a verdict, metrics, rows, failures and paths."""
    console = _console()

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=True)  # a path that is cut cannot be copied

    if "run" in result:
        say(f"Run {result['run']}" + (f": {result['status']}" if result.get("status") else ""), "dim")
    if verdict := result.get("verdict"):
        say(f"{verdict['grade'].capitalize()}. {verdict['headline']}", GRADE_STYLES[verdict["grade"]])
        for finding in verdict["findings"]:
            say(finding)
    if rows := result.get("rows"):
        console.print(_rows(rows))
    elif metrics := result.get("metrics"):
        console.print(_before_and_after(metrics["base"], metrics["tuned"], result["intervals"]))
    for finding in result.get("findings", ()):
        say(finding)
    tasks = result.get("tasks", [])
    for task in tasks:
        if task["state"] == "failed":
            say(f"{task['name']} failed: {task.get('error')}", "red")
    if skipped := sum(task["state"] == "skipped" for task in tasks):
        say(f"Tasks skipped: {skipped}")
    for path in result.get("adapters") or result.get("policies", ()):
        say(f"{'Adapter' if result['adapters'] else 'Policy'}: {path}")
    if result.get("report"):
        say(f"Report: {result['report']}")


def print_metrics(metrics: Metrics, questions: int) -> None:
    lines = [(metric(name).label, metric(name).value(value)) for name, value in metrics.items()]
    _console().print(_table([f"{questions:,} questions", "Score"], lines))


def print_answers(rows: Iterable[Sequence[str]]) -> None:
    table = Table("Question", "Base", "Tuned", show_lines=True)
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def print_agreement(result: Mapping[str, "Agreement"]) -> None:
    """What `ralfit judge` found, by aspect."""
    table = _table(["", "Answers", "Agreement", "95% interval", "Majority label", "Kappa"])
    for aspect, row in result.items():
        each, kappa = metric(aspect), "-" if row["kappa"] is None else f"{row['kappa']:z.2f}"
        rates = each.value(row["agreement"]), each.interval(row["interval"]), each.value(row["majority"])
        table.add_row(each.label, f"{row['answers']:,}", *rates, kappa)
    _console().print(table)


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _before_and_after(base: Metrics, tuned: Metrics, intervals: Mapping[str, Interval]) -> Table:
    table = _table(["", "Base", "Tuned", "Change", "95% interval"])
    for name in in_order(tuned):
        each, interval = metric(name), intervals.get(name)
        if each.key and interval:
            change = [each.value(tuned[name] - base[name], True), each.interval(interval["change"], True)]
            cells = [each.label, each.value(base[name]), each.value(tuned[name]), *change * (name != "mc1_answer_only")]
            style = {1: "green", -1: "red", 0: ""}[movement(interval) * each.better]
            table.add_row(*map(printable, cells), style=style)
    return table


def _rows(rows: Sequence[Row]) -> Table:
    names = [name for name in ROW_METRICS if any(name in row["metrics"] for row in rows)]
    lines = [
        (row["name"], *(metric(name).value(row["metrics"][name]) if name in row["metrics"] else "-" for name in names))
        for row in rows
    ]
    return _table(["", *(name.replace("_", " ") for name in names)], lines)


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        table.add_column(printable(heading), justify="right" if place else "left", overflow="fold", no_wrap=not place)
    for line in lines:
        table.add_row(*map(printable, line))
    return table
