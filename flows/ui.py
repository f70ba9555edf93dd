"""The tables and figures that a run leaves in Prefect's UI."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from ralfit.config import dotted
from ralfit.evaluation.results import RunResult
from ralfit.flows.settings import REPORTS
from ralfit.report.terminal import result_table
from ralfit.storage.runs import RunRecord, Runs, TaskRecord


def publish(runs: Runs, record: RunRecord) -> None:
    """`ralfit serve` lists the newest first, so the verdict comes last."""
    run, tasks = runs.describe(record), runs.tasks(record.id)
    _post("task-summary", "Tasks", _table(["Task", "State", "Seconds", "Artifact or cause"], _task_rows(tasks)))
    cards = [runs.store.root / task.path / "card.json" for task in tasks if task.path]
    if card := next(filter(Path.exists, cards), None):
        _post("data-card", "Data card", _card(card, Path(record.config["data"]["source"]).name))
    for figure in sorted(Path(run["report"]).parent.glob("*.png")) if run["report"] else []:
        url = "data:image/png;base64," + base64.b64encode(figure.read_bytes()).decode()  # file:// does not render
        _post(figure.stem, figure.stem.capitalize(), f"![{figure.stem}]({url})")  # an image artifact prints its address
    if run["report"]:
        _post("verdict", "The result, and a link to the report", _results(run))


def text(value: object) -> str:
    """As a Markdown code span, the one place where nothing becomes a link, an image or a tag."""
    if isinstance(value, int | float):
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    line = " ".join(str(value).split()).replace("`", "'").replace("\\|", "\\ |").replace("|", "\\|")
    return f"`{line}`" if line and value is not None else ""


def _post(key: str, title: str, markdown: str) -> None:
    create_markdown_artifact(markdown, key=key, description=title)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _task_rows(tasks: list[TaskRecord]) -> Iterable[Sequence[object]]:
    def kind(task: TaskRecord) -> tuple[str, str]:
        return "probe" if task.name.startswith("probe") and not task.error else task.name, task.state

    for (name, state), group in groupby(tasks, kind):
        first, *rest = members = list(group)
        seconds = round(max(task.seconds for task in members), 1)
        yield (
            (f"{len(members)} {name} tasks", state, seconds, None)
            if rest
            else (first.name, state, seconds, first.error or first.path)
        )


def _card(path: Path, source: str) -> str:
    card = json.loads(path.read_bytes()) | {"source": source}
    card["dropped"] = len(card["dropped"])
    card["folds"] = {f"fold{number}": sizes for number, sizes in enumerate(card["folds"])}
    return _table(["", "Value"], ((name, value) for name, value in dotted(card).items() if value not in (None, [])))


def _results(run: RunResult) -> str:
    verdict = run.get("verdict")
    blocks = (
        [f"## {verdict['grade'].capitalize()}", _prose(verdict["headline"]), f"**Next:** {_prose(verdict['advice'])}"]
        if verdict
        else []
    )
    blocks += map(_prose, run.get("findings", ()))
    blocks.append(f"[Open the full report]({REPORTS}{run['run']})")  # it holds through a tunnel and on any port
    headings, lines = result_table(run)
    blocks.append(
        "\n".join(
            f"| {' | '.join(line)} |"
            for line in [map(_prose, headings), ["---"] * len(headings), *(map(_prose, each) for each in lines)]
        )
    )
    blocks += [f"- {text(notice)}" for notice in run.get("notices", ())]
    kind = "condition" if "rows" in run else "fold"
    blocks += [f"Adapter, {kind} {number}: {text(path)}" for number, path in enumerate(run.get("adapters", []))]
    return "\n\n".join([*blocks, f"Report, where `ralfit serve` is not the server: {text(run['report'])}"])


def _prose(words: str) -> str:
    """Plain text where nothing in it could become markup or a link."""
    return words if re.fullmatch(r"(?:[\w ,;%()+=-]|[.:](?![^\d ]))*", words) else text(words)
