"""Run records. The store, not Prefect's database, says what a run did."""

import difflib
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from ralfit.errors import InputError
from ralfit.storage.artifacts import FORMAT, CacheKey
from ralfit.storage.files import explain, write_atomically
from ralfit.storage.store import KEY_CHARS, Store

PATHS = ("adapters", "policies", "report")  # the keys of a result that are relative to the store
LEDGER = "ledger"  # the lock under which runs note what they use, and under which garbage is collected


class TaskRecord(BaseModel):
    name: str
    state: Literal["computed", "cached", "failed", "skipped"]
    seconds: float = 0
    path: str | None = None  # relative to the store
    error: str | None = None


class RunRecord(BaseModel):
    format: int = FORMAT
    id: str
    flow: str
    config: dict[str, Any]
    arguments: dict[str, Any] = {}  # the flow's own, such as the methods to compare
    flow_run: str | None = None  # Prefect's id
    attempt: int = 1  # Retry in the UI keeps the flow run, and makes a new record
    rerun: list[str] = []
    status: Literal["running", "completed", "failed", "interrupted"] = "running"
    started: datetime
    ended: datetime | None = None
    error: str | None = None
    result: dict[str, Any] = {}


def check_task_name(pattern: str, names: list[str]) -> None:
    if not any(fnmatchcase(name, pattern) for name in names):
        close = [name for name in names if name.startswith(pattern)] or difflib.get_close_matches(pattern, names)
        hint = f"did you mean {' or '.join(close[:4])}?" if close else "`ralfit show RUN` lists them"
        raise InputError(f"the run has no task {pattern!r}; {hint}")


class Runs:
    def __init__(self, store: Store) -> None:
        self.store = store

    @contextmanager
    def recording(self, **fields: Any) -> Iterator[RunRecord]:
        """A new record, which counts as live for as long as its lock is held."""
        now = datetime.now(UTC)
        record = RunRecord(id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}", started=now, **fields)
        with self.store.lock(f"run-{record.id}"):
            self._save(record)
            try:
                yield record
                record.status = "completed"
            except BaseException as error:
                record.status = "failed" if isinstance(error, Exception) else "interrupted"
                record.error = explain(error) if isinstance(error, Exception) else None
                raise
            finally:
                record.ended = datetime.now(UTC)
                self._save(record)

    def add_task(self, run: str, task: TaskRecord) -> None:
        self.append(run, "tasks.jsonl", task.model_dump_json())

    def pin(self, run: str, recipe: CacheKey) -> None:
        """Call it before looking the recipe up: from then on `gc` leaves its artifacts and checkpoints alone."""
        self.append(run, "keys", recipe.key[:KEY_CHARS])

    def pinned(self, run: str) -> set[str]:
        path = self.folder(run) / "keys"
        return set(path.read_text().split()) if path.exists() else set()

    def append(self, run: str, file: str, text: str) -> None:
        with self.store.lock(LEDGER), (self.folder(run) / file).open("a", encoding="utf-8") as journal:
            journal.write(text + "\n")

    def tasks(self, run: str) -> list[TaskRecord]:
        tasks = {}
        with suppress(FileNotFoundError):
            for line in (self.folder(run) / "tasks.jsonl").read_bytes().splitlines():
                with suppress(ValidationError):  # a crash may cut the last line short
                    task = TaskRecord.model_validate_json(line)
                    tasks[task.name] = task
        return list(tasks.values())

    def all(self) -> list[RunRecord]:
        """Oldest first."""
        records = []
        for path in (self.store.root / "runs").glob("*/run.json"):
            try:
                records.append(self._read(path))
            except (ValidationError, FileNotFoundError):
                logging.getLogger("ralfit").warning("The record of run %s is unreadable.", path.parent.name)
        return sorted(records, key=lambda record: record.started)

    def get(self, name: str) -> RunRecord:
        """By id, by a unique start or end of one, or `last`."""
        records = self.all()
        found = records[-1:] if name == "last" else [r for r in records if r.id.startswith(name) or r.id.endswith(name)]
        if len(found) != 1:
            raise InputError(f"{len(found) or 'no'} runs match {name!r} in {self.store.root}; see `ralfit runs`")
        return found[0]

    def is_live(self, run: str) -> bool:
        return self.store.is_locked(f"run-{run}")

    def describe(self, record: RunRecord) -> dict[str, Any]:
        """What `--json` prints, with absolute paths."""

        def absolute(value: Any) -> Any:
            return (
                [absolute(each) for each in value]
                if isinstance(value, list)
                else value and str(self.store.root / value)
            )

        paths = {key: absolute(record.result[key]) for key in PATHS if key in record.result}
        tasks = [task.model_dump() | {"path": absolute(task.path)} for task in self.tasks(record.id)]
        return {"run": record.id, "flow": record.flow, "status": record.status, "tasks": tasks} | record.result | paths

    def folder(self, run: str) -> Path:
        return self.store.root / "runs" / run

    def _read(self, path: Path) -> RunRecord:
        record = RunRecord.model_validate_json(path.read_bytes())
        if record.status == "running" and not self.is_live(record.id):
            record = RunRecord.model_validate_json(path.read_bytes())  # it may have ended since the first read
            record.status = "interrupted" if record.status == "running" else record.status
        return record

    def _save(self, record: RunRecord) -> None:
        write_atomically(self.folder(record.id) / "run.json", record.model_dump_json(indent=2))
