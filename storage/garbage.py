"""What the store can do without."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from ralfit.storage.artifacts import MANIFEST, read_artifact
from ralfit.storage.runs import LEDGER, RunRecord, Runs
from ralfit.storage.store import KEY_NAME

RUN_FILES = ("run.json", "tasks.jsonl", "keys", "errors.log")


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
        dropped = _dropped(records, keep)
        folders = {path.parent.name for name in RUN_FILES for path in store.root.glob(f"runs/*/{name}")}
        kept, whole = folders - dropped, {record.id: record for record in records if not runs.journal_problem(record)}
        pinned = {
            key for run in kept if run not in whole or whole[run].status != "completed" for key in runs.pinned(run)
        }
        unaccounted = any(not runs.pinned(run) for run in kept - whole.keys())  # it may need anything
        paths = [task.path for run in kept for task in runs.tasks(run) if task.path]
        used = {store.root / path for path in paths}

        def free(key: str) -> bool:
            return not (unaccounted or key in pinned or store.is_locked(key))

        artifacts = [folder for folder in store.artifacts() if folder not in used and free(folder.parent.name)]
        leftovers = [folder for folder in sorted(store.root.glob(f"work/{KEY_NAME}")) if free(folder.name)]
        old = [runs.folder(run) for run in sorted(dropped)]
        size = sum(
            file.stat().st_size for each in old + artifacts + leftovers for file in each.rglob("*") if file.is_file()
        )
        if delete:
            for folder in old:  # records first, so that none is left pointing at nothing
                store.remove(folder, RUN_FILES)
            for folder in artifacts:
                ref = read_artifact(folder)
                store.remove(folder, [MANIFEST, *(ref.manifest.files if ref else ())])
                if not any(map(Path.is_dir, folder.parent.iterdir())):
                    store.remove(folder.parent, ["current"])
            for folder in leftovers:
                shutil.rmtree(folder)
    return Garbage(old, artifacts, leftovers, size)


def _dropped(records: list[RunRecord], keep: int | None) -> set[str]:
    """Only completed runs count, so that a few failures cannot push out the last good adapter.

    An export's refit is no run of its own: it stays and goes with its source.
    """
    own = [record for record in records if not record.source]
    completed = [number for number, record in enumerate(own) if record.status == "completed"]
    if keep is None or len(completed) < keep:
        return set()
    live = {record.source or record.id for record in records if record.status == "running"}
    old = {record.id for record in (own[: completed[-keep]] if keep else own)} - live
    return old | {record.id for record in records if record.source in old}
