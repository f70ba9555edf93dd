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

from pydantic import BaseModel, SkipValidation, ValidationError

from ralfit.config import Config, resolve
from ralfit.errors import InputError
from ralfit.evaluation.results import RunResult
from ralfit.storage.artifacts import FORMAT, CacheKey
from ralfit.storage.files import explain, write_atomically
from ralfit.storage.store import KEY_CHARS, Store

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
    tasks: int = 0  # how many its journal lists, once it has ended
    result: SkipValidation[RunResult] = RunResult()

    @property
    def source(self) -> str | None:
        """For an export's refit, the run that it belongs to."""
        return self.arguments.get("source")

    @property
    def paths(self) -> list[str]:
        """Its results, relative to the store."""
        found = [*self.result.get("adapters", ()), *self.result.get("policies", ()), self.result.get("report")]
        return list(filter(None, found))

    @property
    def options(self) -> Config:
        """An option that came after the run takes the value under which ralfit behaves as it did then."""
        return resolve("likelihood").changed(self.config)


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
                record.ended, record.tasks = datetime.now(UTC), len(self.tasks(record.id))
                self._save(record)

    def add_task(self, run: str, task: TaskRecord) -> None:
        self.append(run, "tasks.jsonl", task.model_dump_json())

    def pin(self, run: str, key: CacheKey) -> None:
        """Call it before looking the key up: from then on `gc` leaves its artifacts and checkpoints alone."""
        self.append(run, "keys", key.digest[:KEY_CHARS])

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

    def journal_problem(self, record: RunRecord) -> str | None:
        tasks = self.tasks(record.id)
        listed = all(any(task.path and path.startswith(task.path) for task in tasks) for path in record.paths)
        return None if listed and len(tasks) >= record.tasks else "its journal, tasks.jsonl, has lost tasks"

    def attempts(self, flow_run: object) -> list[RunRecord]:
        """The records of one run in Prefect. Retry and Resume each add one."""
        return [record for record in self.all() if record.flow_run == str(flow_run)]

    def get(self, name: str) -> RunRecord:
        """By id, by a unique start or end of one, or `last`."""
        records = self.all()
        found = [record for record in records if record.id.startswith(name) or record.id.endswith(name)]
        if name == "last":
            found = [record for record in records if not record.source][-1:]
        if len(found) != 1:
            raise InputError(f"{len(found) or 'no'} runs match {name!r} in {self.store.root}; see `ralfit runs`")
        return found[0]

    def is_live(self, run: str) -> bool:
        return self.store.is_locked(f"run-{run}")

    def describe(self, record: RunRecord) -> RunResult:
        """The result with its tasks, and with absolute paths."""

        def absolute(path: str | None) -> str | None:
            return path and str(self.store.root / path)

        tasks = [task.model_dump() | {"path": absolute(task.path)} for task in self.tasks(record.id)]
        result = RunResult(run=record.id, flow=record.flow, status=record.status, tasks=tasks) | record.result
        for key in filter(result.__contains__, ("adapters", "policies")):
            result[key] = list(map(absolute, result[key]))  # type: ignore[literal-required]
        return result | RunResult(report=absolute(result.get("report")))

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
