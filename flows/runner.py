"""Runs a flow's tasks and keeps its record. A failed task gives None, and tasks that need it are skipped."""

import logging
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar
from uuid import UUID

from prefect import State, Task, get_client
from prefect.futures import PrefectFuture
from prefect.runtime import deployment, flow_run

from ralfit import preflight
from ralfit.config import Config
from ralfit.errors import InputError, RalfitError
from ralfit.flows import summaries
from ralfit.flows.settings import ray_address
from ralfit.storage.artifacts import Ref
from ralfit.storage.files import explain
from ralfit.storage.runs import RunRecord, Runs, TaskRecord, check_task_name
from ralfit.storage.store import Store
from ralfit.tasks.session import Session
from ralfit.tasks.stage import Scope
from ralfit.tasks.ui import ProgressBar

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("ralfit")


class Runner:
    def __init__(self, session: Session, record: RunRecord) -> None:
        self.session, self.record = session, record
        self.failures: dict[str, BaseException] = {}
        self.done: dict[str, Ref | None] = {}

    def call(self, task: Task, scope: Scope, name: str, **inputs: Any) -> Ref | None:
        """A name runs once."""
        if name not in self.done and self._ready(name, inputs):
            started = time.monotonic()
            outcome = self._settle(name, self._run(task, scope, name, inputs))
            log.info("%s: %s", name, _timed(outcome, started))
        return self.done[name]

    def fan_out(self, task: Task, scope: Scope, calls: Mapping[str, Mapping[str, Any]]) -> list[Ref | None]:
        """Run short tasks in parallel, and wait for all of them."""
        started, bar, outcomes = time.monotonic(), ProgressBar(self.session.ui, task.name), Counter[str]()
        waiting = [name for name in calls if name not in self.done and self._ready(name, calls[name])]
        pending = {name: self._submit(task, scope, name, calls[name]) for name in waiting}
        for name, future in pending.items():
            outcomes[self._settle(name, self._wait(future))] += 1
            if outcomes["computed"]:
                bar.update(outcomes.total(), len(pending))
        if pending:
            bar.finish()
            counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
            log.info("%s: %s", task.name, _timed(counts, started))
        return [self.done[name] for name in calls]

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
        cause = explain(error).rstrip(".")
        return RalfitError(f"{name} failed{others}: {cause}. To continue: ralfit rerun {self.record.id}")

    def relative(self, ref: Ref, name: str = "") -> str:
        return self.session.store.relative(ref.path / name)

    def _run(self, task: Task, scope: Scope, name: str, inputs: Mapping[str, Any]) -> State:
        """On the flow's own thread, which Ctrl-C and Cancel can reach."""
        return task(scope, name, **inputs, return_state=True)

    def _submit(self, task: Task, scope: Scope, name: str, inputs: Mapping[str, Any]) -> PrefectFuture | State:
        return task.submit(scope, name, **inputs)

    def _wait(self, future: PrefectFuture | State) -> State:
        if isinstance(future, State):
            return future
        future.wait()
        return future.state

    def _ready(self, name: str, inputs: Mapping[str, Any]) -> bool:
        if all(value is not None for value in leaves(inputs)):
            return True
        self.done[name] = None
        self.session.runs.add_task(self.record.id, TaskRecord(name=name, state="skipped"))
        return False

    def _settle(self, name: str, state: State) -> str:
        outcome: Any = state.result(raise_on_failure=False)
        if isinstance(outcome, Ref):
            self.done[name] = outcome
            for notice in outcome.manifest.notices:  # they still apply when the artifact is a stored one
                self.session.tell(notice)
            return "cached" if state.name == "Cached" else "computed"
        self.failures[name], self.done[name] = outcome, None
        self.session.runs.add_task(self.record.id, TaskRecord(name=name, state="failed", error=explain(outcome)))
        self.session.runs.append(
            self.record.id, "errors.log", f"{name}\n{''.join(traceback.format_exception(outcome))}"
        )
        return "failed"


def leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(each)
    else:
        yield value


def _timed(outcome: str, started: float) -> str:
    return f"{outcome} in {time.monotonic() - started:.1f} s" if "computed" in outcome else outcome


@contextmanager
def running(flow: str, config: Config, rerun: list[str], **arguments: Any) -> Iterator[Runner]:
    """The block fills `runner.record.result`. Afterwards the run fails if any task did."""
    preflight.check(config)
    runs = Runs(Store())
    attempts = [each for each in runs.all() if each.flow_run == flow_run.id] if rerun and flow_run.id else []
    redone = {task.name for each in attempts for task in runs.tasks(each.id) if task.state == "computed"}
    fields = {"flow_run": flow_run.id, "attempt": flow_run.run_count, "rerun": rerun, "arguments": arguments}
    with runs.recording(flow=flow, config=config.model_dump(), **fields) as record:
        session = Session(runs.store, record.id, rerun, redone)
        kind = import_module("ralfit.flows.cluster").ClusterRunner if ray_address() else Runner
        runner = kind(session, record)
        session.ui.post(_name_flow_run, record)
        log.info("run %s", record.id)
        try:
            yield runner
        except BaseException as error:
            if not isinstance(error, Exception):
                session.stopping.set()
            raise
        finally:
            session.ui.post(summaries.publish, runs, record)
            session.close()
        if runner.failures:
            raise runner.failure()
        for pattern in rerun:
            check_task_name(pattern, list(runner.done))


def _name_flow_run(record: RunRecord) -> None:
    """After the record, so that the UI and `ralfit runs` agree. The name given in the run form stays in front."""
    given = [(flow_run.name or "").partition(" | ")[0]] if deployment.id else []
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(UUID(record.flow_run), " | ".join([*given, record.id]))
