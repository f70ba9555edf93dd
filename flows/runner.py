"""Starts a flow's tasks and keeps its record. Whatever needs a failed task is skipped, and the rest finish."""

import logging
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import State
from prefect.futures import PrefectFuture

from ralfit.config import Config
from ralfit.errors import InputError, RalfitError
from ralfit.runtime.session import Session
from ralfit.runtime.stage import Call, Stage, leaves
from ralfit.runtime.task import Batch, Results, how_to_continue
from ralfit.storage.artifacts import Ref
from ralfit.storage.files import explain
from ralfit.storage.runs import TaskRecord

log = logging.getLogger("ralfit")


@dataclass(frozen=True)
class Failed:
    """Stands in for the artifact of a task that failed, and of every task that needed it."""

    task: str

    def only(self, *names: str) -> "Failed":
        return self


Outcome = Ref | Failed


def first_failure(value: object) -> Failed | None:
    return next((each for _, each in leaves(value) if isinstance(each, Failed)), None)


class Runner:
    """A task's name is a template such as `train{}-fold0`, with a place for the label of a comparison's row.

    Rows that ask for the same cache key share one task under the plain name. Any other key gets the label.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.errors: dict[str, BaseException] = {}
        self._keys: dict[str, object] = {}
        self._started: dict[str, State | PrefectFuture | Failed] = {}
        self._sources: dict[Path, State] = {}  # the task behind each artifact, for the edges of Prefect's graph
        self._lock = threading.Lock()

    def map(
        self, stage: Stage, config: Config, calls: Mapping[str, Mapping[str, Any]], label: str = "", task: str = ""
    ) -> list[Outcome]:
        """Runs the stage for each name and its arguments. Several calls share one Prefect task, named `task`."""
        began, new = time.monotonic(), list[Call]()
        with self._lock:
            named = dict(self._named(stage, config, template, given, label) for template, given in calls.items())
            for name, call in named.items():
                if name not in self._started and isinstance(call, Failed):
                    self._started[name] = call
                    self.session.runs.add_task(self.session.run, TaskRecord(name=name, state="skipped"))
                elif name not in self._started and isinstance(call, Call):
                    new.append(call)
            if new:
                batch = Batch(task or new[0].name, new)
                paths = {each.path for _, each in leaves([call.arguments for call in new]) if isinstance(each, Ref)}
                upstream = {id(state): state for path, state in self._sources.items() if path in paths}
                self._started |= dict.fromkeys((call.name for call in new), self._launch(batch, [*upstream.values()]))
        finished = {name: self._finish(name) for name in named}
        if states := Counter(finished[call.name][1] for call in new):
            what = ", ".join(f"{count} {state}" for state, count in states.items()) if task else min(states)
            log.info(
                "%s: %s%s", batch.name, what, f" in {time.monotonic() - began:.1f} s" if states["computed"] else ""
            )
        return [outcome for outcome, _ in finished.values()]

    def each[T, R](self, branch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Runs branches of the graph that do not depend on each other: folds, methods, sweep points."""
        return [branch(item) for item in items]

    def require(self, outcome: Outcome) -> Ref:
        """Ends the run if a task that everything depends on has failed."""
        if isinstance(outcome, Failed):
            raise self.failure()
        return outcome

    def failure(self) -> RalfitError:
        (name, error), *others = self.errors.items()
        if isinstance(error, InputError):
            return InputError(str(error))
        more, cause = f" (and {len(others)} more)" if others else "", explain(error).rstrip(".")
        return RalfitError(f"{name} failed{more}: {cause}. {how_to_continue(self.session.run)}")

    def _named(
        self, stage: Stage, config: Config, template: str, given: Mapping[str, Any], label: str
    ) -> tuple[str, Call | Failed]:
        call = first_failure(given) or Call(stage, self.session, config, given)
        key, name = call.key.digest if isinstance(call, Call) else call, template.format("")
        if self._keys.setdefault(name, key) != key:
            name = template.format(f"-{label}")
        if isinstance(call, Call):
            call.name = name
        return name, call

    def _launch(self, batch: Batch, upstream: list[State]) -> State | PrefectFuture:
        """On the flow's own thread, since Ctrl-C and Cancel reach no other."""
        task: Any = batch.task()
        return task(batch, wait_for=upstream, return_state=True)

    def _wait(self, future: PrefectFuture) -> State:
        future.wait()
        return future.state

    def _finish(self, name: str) -> tuple[Outcome, str]:
        if isinstance(started := self._started[name], Failed):
            return started, "skipped"
        state = started if isinstance(started, State) else self._wait(started)
        result: Any = state.result(raise_on_failure=False)
        results: Results = getattr(result, "results", Results()) if isinstance(result, BaseException) else result
        if done := results.done.get(name):
            if state.is_completed():
                self._sources.setdefault(done.ref.path, state)
            for notice in done.ref.manifest.notices:  # they still apply when the artifact is a stored one
                self.session.tell(notice)
            return done.ref, "computed" if done.computed else "cached"
        if name not in self.errors:
            error = self.errors[name] = results.errors.get(name, result)
            runs, run = self.session.runs, self.session.run
            runs.add_task(run, TaskRecord(name=name, state="failed", error=explain(error)))
            runs.append(run, "errors.log", f"{name}\n{''.join(traceback.format_exception(error))}")
        return Failed(name), "failed"
