"""The tables and figures that a run leaves in Prefect's UI."""

import base64
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from prefect.artifacts import create_image_artifact, create_markdown_artifact

from ralfit.config import dotted
from ralfit.evaluation.results import Metrics, RunResult
from ralfit.storage.runs import RunRecord, Runs, TaskRecord


def publish(runs: Runs, record: RunRecord) -> None:
    run, tasks = runs.describe(record), runs.tasks(record.id)
    _post("task-summary", "Tasks", _table(["Task", "State", "Seconds", "Artifact or cause"], _task_rows(tasks)))
    cards = [runs.store.root / task.path / "card.json" for task in tasks if task.path]
    if card := next(filter(Path.exists, cards), None):
        _post("data-card", "Data card", _card(card))
    if columns := run.get("metrics") or {row["name"]: row.get("metrics") or {} for row in run.get("rows", [])}:
        _post("results", "Results", _results(run, columns))
    for figure in sorted(Path(run["report"]).parent.glob("*.png")) if run["report"] else []:
        url = "data:image/png;base64," + base64.b64encode(figure.read_bytes()).decode()  # file:// does not render
        create_image_artifact(url, key=re.sub("[^a-z0-9]+", "-", figure.stem.lower()), description=text(figure.name))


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


def _card(path: Path) -> str:
    card = json.loads(path.read_bytes())
    card["dropped"] = len(card["dropped"])
    card["folds"] = {f"fold{number}": sizes for number, sizes in enumerate(card["folds"])}
    return _table(["", "Value"], ((name, value) for name, value in dotted(card).items() if value not in (None, [])))


def _results(run: RunResult, columns: Mapping[str, Metrics]) -> str:
    flat = columns.values()
    names = dict.fromkeys(name for metrics in flat for name in metrics)
    table = _table(["Metric", *map(text, columns)], ([name, *(each.get(name) for each in flat)] for name in names))
    facts = dotted({key: value for key, value in run.items() if key in ("verdict", "run", "report") and value})
    facts |= {f"adapter, fold {number}": path for number, path in enumerate(run.get("adapters", []))}
    return "\n\n".join([table, *(f"{name}: {text(value)}" for name, value in facts.items())])
