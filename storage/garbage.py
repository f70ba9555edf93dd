"""What the store can do without."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ralfit.storage.runs import LEDGER, RunRecord, Runs


@dataclass
class Garbage:
    runs: list[Path]
    artifacts: list[Path]
    leftovers: list[Path]  # checkpoints and partial output of tasks that never finished
    size: int


def collect(runs: Runs, keep: int | None, delete: bool) -> Garbage:
    """Everything that no kept run needs. Live runs are kept, and the newest `keep` completed ones with all after."""
    store = runs.store
    with store.lock(LEDGER):
        records = runs.all()
        dropped = {record.id for record in _too_old(records, keep) if record.status != "running"}
        kept = {path.name for path in store.root.glob("runs/*")} - dropped  # with those whose record is unreadable
        completed = {record.id for record in records if record.status == "completed"}
        pinned = {key for run in kept - completed for key in runs.pinned(run)}
        paths = [task.path for run in kept for task in runs.tasks(run) if task.path]
        paths += [path for record in records if record.id in kept for path in _result_paths(record)]
        used = {store.root.joinpath(*Path(path).parts[:4]) for path in paths}

        def free(key: str) -> bool:
            return key not in pinned and not store.is_locked(key)

        artifacts = [folder for folder in store.artifacts() if folder not in used and free(folder.parent.name)]
        leftovers = [folder for folder in sorted(store.root.glob("work/*")) if free(folder.name)]
        old = [runs.folder(run) for run in sorted(dropped)]
        folders = old + artifacts + leftovers  # records first, so that none is left pointing at nothing
        size = sum(file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file())
        if delete:
            for folder in folders:
                shutil.rmtree(folder)
            for versions in {folder.parent for folder in artifacts}:
                if not any(path.is_dir() for path in versions.iterdir()):
                    shutil.rmtree(versions)
    return Garbage(old, artifacts, leftovers, size)


def _too_old(records: list[RunRecord], keep: int | None) -> list[RunRecord]:
    """Only completed runs count, so that a few failures cannot push out the last good adapter."""
    completed = [number for number, record in enumerate(records) if record.status == "completed"]
    if keep is None or len(completed) < keep:
        return []
    return records[: completed[-keep]] if keep else records


def _result_paths(record: RunRecord) -> Iterable[str]:
    result = record.result
    return filter(None, [*result.get("adapters", ()), *result.get("policies", ()), result.get("report")])
