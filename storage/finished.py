"""Reads what a finished run left in the store, for the commands that use its model."""

from typing import Any, NamedTuple

from ralfit.config import Config, dotted
from ralfit.errors import InputError, RalfitError
from ralfit.storage.artifacts import Ref, damage, read_artifact
from ralfit.storage.models import model_identity
from ralfit.storage.runs import RunRecord, Runs

CHANCES_TASK = "chances-fold0"


class Finished(NamedTuple):
    record: RunRecord
    config: Config
    dataset: Ref
    policies: list[Ref]  # one a fold
    chances: Ref | None  # the first fold's probe, if the run fitted one

    @property
    def serving_options(self) -> dict[str, object]:
        """Those that decide how its model is loaded and asked."""
        shown: Any = {"model": True, "runtime": True, "data": {"system", "layout", "decline"}}
        return dotted(self.config.model_dump(include=shown))

    @property
    def model_identity(self) -> str:
        return self.dataset.manifest.inputs["model"]


def finished_run(runs: Runs, name: str) -> Finished:
    """Checks that its artifacts are whole, and that its model is still the one that it trained."""
    record = runs.get(name)
    record = runs.get(record.source) if record.source else record
    if record.flow != "full":
        raise InputError(
            f"run {record.id} is a {record.flow} run; repeat one row with `ralfit run`, which reuses its work"
        )
    if record.status != "completed":
        raise InputError(f"run {record.id} is {record.status}, not completed")

    if problem := runs.journal_problem(record):
        raise RalfitError(f"run {record.id} is damaged: {problem}. To rebuild it: ralfit rerun {record.id}")

    def whole(path: str | None) -> Ref:
        folder = runs.store.root / str(path)
        if (problem := damage(folder)) or not (ref := read_artifact(folder)):
            raise RalfitError(f"{folder} is damaged: {problem}. To rebuild it: ralfit rerun {record.id}")
        return ref

    paths = {task.name: task.path for task in runs.tasks(record.id)}
    dataset, chances = whole(paths.get("dataset")), whole(paths[CHANCES_TASK]) if CHANCES_TASK in paths else None
    run = Finished(record, record.options, dataset, list(map(whole, record.result["policies"])), chances)
    if model_identity(runs.store, run.config.model) != run.model_identity:
        raise InputError(f"{run.config.model.name} has changed since run {record.id} trained on {run.model_identity}")
    return run
