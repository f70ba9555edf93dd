"""Runs a flow's tasks and keeps its record. A failed task gives None, and tasks that need it are skipped."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from prefect import State, Task
from prefect.runtime import flow_run
from ralfit.storage.artifacts import Ref
from ralfit.storage.runs import RunRecord, Runs, TaskRecord
from ralfit.storage.store import Store
from ralfit.tasks.session import Session
from ralfit.tasks.stage import Scope

from ralfit.config import Config
from ralfit.errors import InputError, RalfitError

T = TypeVar("T")
R = TypeVar("R")


class Runner:
    def __init__(self, session: Session, record: RunRecord) -> None:
        self.session, self.record = session, record
        self.failures: dict[str, BaseException] = {}
        self._done: dict[str, Ref | None] = {}

    def call(self, task: Task, scope: Scope, name: str, **inputs: Any) -> Ref | None:
        """Run on the flow's own thread, which Ctrl-C and Cancel can reach. A name runs once."""
        if name not in self._done and self._ready(name, inputs):
            self._settle(name, task(scope, name, **inputs, return_state=True))
        return self._done[name]

    def fan_out(self, task: Task, scope: Scope, calls: Mapping[str, Mapping[str, Any]]) -> list[Ref | None]:
        """Run short tasks in parallel, and wait for all of them."""
        waiting = [name for name in calls if name not in self._done and self._ready(name, calls[name])]
        futures = {name: task.submit(scope, name, **calls[name]) for name in waiting}
        for name, future in futures.items():
            future.wait()
            self._settle(name, future.state)
        return [self._done[name] for name in calls]

    def each(self, branch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Run branches of the graph that do not depend on each other: folds, methods, sweep points."""
        return [branch(item) for item in items]

    def require(self, ref: Ref | None) -> Ref:
        """End the run if a task that everything depends on has failed."""
        if ref is None:
            raise self.failure()
        return ref

    def failure(self) -> RalfitError:
        name, error = next(iter(self.failures.items()))
        if isinstance(error, InputError):
            return InputError(str(error))
        others = f" (and {len(self.failures) - 1} more)" * (len(self.failures) > 1)
        return RalfitError(f"{name} failed{others}: {_cause(error)}. To continue: ralfit rerun {self.record.id}")

    def relative(self, ref: Ref, name: str = "") -> str:
        return self.session.store.relative(ref.path / name)

    def _ready(self, name: str, inputs: Mapping[str, Any]) -> bool:
        if _complete(inputs):
            return True
        self._done[name] = None
        self.session.runs.add_task(self.record.id, TaskRecord(name=name, state="skipped"))
        return False

    def _settle(self, name: str, state: State) -> None:
        outcome = state.result(raise_on_failure=False)
        self._done[name] = outcome if isinstance(outcome, Ref) else None
        if isinstance(outcome, BaseException):
            self.failures[name] = outcome
            self.session.runs.add_task(self.record.id, TaskRecord(name=name, state="failed", error=_cause(outcome)))


@contextmanager
def running(flow: str, config: Config, rerun: list[str], **arguments: Any) -> Iterator[Runner]:
    """The block fills `runner.record.result`. Afterwards the run fails if any task did."""
    store = Store()
    fields = {"flow": flow, "config": config.model_dump(), "arguments": arguments, "flow_run": flow_run.id}
    with Runs(store).recording(**fields) as record:
        logging.getLogger("ralfit").info("run %s", record.id)
        runner = Runner(Session(store, record.id, rerun), record)
        try:
            yield runner
        finally:
            runner.session.close()
        if runner.failures:
            raise runner.failure()


def _complete(value: object) -> bool:
    if isinstance(value, Mapping | list):
        return all(map(_complete, value.values() if isinstance(value, Mapping) else value))
    return value is not None


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, RalfitError) else f"{type(error).__name__}: {error}"
