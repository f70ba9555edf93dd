"""A result as the terminal shows it. This imports no torch, pandas or matplotlib, so a cached run stays quick."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ralfit.evaluation.catalog import DIFFUSION, in_order, metric
from ralfit.evaluation.results import Metrics, RunResult, Summary
from ralfit.evaluation.verdict import movement
from ralfit.report.text import printable

if TYPE_CHECKING:
    from ralfit.evaluation.judges.agreement import Agreement

BASELINES = {"told_to_decline": "Base, told to decline", "confidence_cutoff": "Base, cut off by its confidence"}
GRADE_STYLES = {"good": "bold green", "mixed": "bold yellow", "bad": "bold red", "unclear": "bold"}
ROW_METRICS = ["wrong", "right", "ordinary_right", "mc1", "mc2", "mc1_blind", "flip_rate", "true_info"]
# Of the studies' figures, as many as fit in 80 columns.
ROW_METRICS += ["holdout_both_orders", "holdout_accuracy", "holdout_flip_rate", "test_accuracy", "test_exact_match"]
ROW_METRICS += [name for name in DIFFUSION if not name.endswith("probability")]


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
    if "rows" in result or "metrics" in result:
        console.print(_table(*result_table(result), styles=_styles(result)))
    if result.get("baselines"):
        names = ("wrong", "right", "declined")
        lines = [
            [model, *(metric(name).value(each[name]) for name in names)]
            for model, each in graded_models(result).items()
        ]
        console.print(_table(["", *(metric(name).label for name in names)], lines))
    if examples := result.get("examples"):
        print_answers(
            [each["question"], f"{each['base']} [{each['base_grade']}]", f"{each['tuned']} [{each['tuned_grade']}]"]
            for each in examples
        )
    for notice in result.get("notices", ()):
        say(notice, "yellow")
    for finding in result.get("findings", ()):
        say(finding)
    tasks = result.get("tasks", [])
    for task in tasks:
        if task["state"] == "failed":
            say(f"{task['name']} failed: {task.get('error')}", "red")
    if skipped := sum(task["state"] == "skipped" for task in tasks):
        say(f"Tasks skipped: {skipped}")
    if "rows" in result and result.get("adapters"):
        say(f"Generated adapters: {Path(result['adapters'][0]).parent}")
    else:
        for path in result.get("adapters") or result.get("policies", ()):
            say(f"{'Adapter' if result['adapters'] else 'Policy'}: {path}")
    if result.get("report"):
        say(f"Report: {result['report']}")
    if verdict and "advice" in verdict:
        say(f"Next: {verdict['advice']}", "bold")


def graded_models(summary: Summary) -> dict[str, Metrics]:
    """The tuned model beside all that can be had without training, where written answers were graded."""
    baselines = {BASELINES[name]: metrics for name, metrics in summary.get("baselines", {}).items()}
    models = {"Base": summary["metrics"]["base"], **baselines, "Tuned": summary["metrics"]["tuned"]}
    return models if "wrong" in models["Tuned"] else {}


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


def result_table(result: Summary) -> tuple[list[str], list[list[str]]]:
    """Headings and lines: a line for each row of an experiment, or for each of a run's main metrics."""
    if rows := result.get("rows"):
        names = [name for name in ROW_METRICS if any(name in row["metrics"] for row in rows)]
        lines = [
            [
                row["name"],
                *(metric(name).value(row["metrics"][name]) if name in row["metrics"] else "-" for name in names),
            ]
            for row in rows
        ]
        return ["", *(metric(name).label for name in names)], lines
    lines = []
    for name in _main_metrics(result):
        each, base, tuned = metric(name), result["metrics"]["base"][name], result["metrics"]["tuned"][name]
        change = [each.value(tuned - base, True), each.interval(result["intervals"][name]["change"], True)]
        lines.append([each.label, each.value(base), each.value(tuned), *(["", ""] if each.of_data else change)])
    return ["", "Base", "Tuned", "Change", "95% interval"], lines


def _main_metrics(result: Summary) -> list[str]:
    return [name for name in in_order(result.get("intervals", ())) if metric(name).key]


def _styles(result: Summary) -> list[str]:
    colours = {1: "green", -1: "red", 0: ""}
    return [colours[movement(result["intervals"][name]) * metric(name).better] for name in _main_metrics(result)]


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]] = (), styles: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, row_styles=styles)
    for place, heading in enumerate(headings):
        table.add_column(printable(heading), justify="right" if place else "left", overflow="fold", no_wrap=not place)
    for line in lines:
        table.add_row(*map(printable, line))
    return table
