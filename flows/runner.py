"""Starts a flow's tasks and keeps its record. Whatever needs a failed task is skipped, and the rest finish."""

import logging
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from prefect import State
from prefect.futures import PrefectFuture
from prefect.runtime import deployment

from ralfit.config import Config
from ralfit.errors import InputError, RalfitError
from ralfit.runtime.session import Session
from ralfit.runtime.stage import Call, Stage, leaves
from ralfit.runtime.ui import ProgressBar
from ralfit.storage.artifacts import Ref
from ralfit.storage.files import explain
from ralfit.storage.runs import TaskRecord

T = TypeVar("T")
R = TypeVar("R")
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
        self, stage: Stage, config: Config, calls: Mapping[str, Mapping[str, Any]], label: str = ""
    ) -> list[Outcome]:
        """Runs the stage once for each name and its arguments, side by side."""
        began, bar = time.monotonic(), ProgressBar(self.session.ui, stage.function.__name__)
        with self._lock:
            known = set(self._started)
            names = [self._start(stage, config, *call, label, len(calls) > 1) for call in calls.items()]
        outcomes, states = [], Counter[str]()
        for name in names:
            outcome, state = self._finish(name)
            outcomes.append(outcome)
            states[state] += name not in known and state != "skipped"
            if len(names) > 1 and states["computed"]:
                bar.update(len(outcomes), len(names))
        if states := +states:
            bar.finish()
            what = ", ".join(f"{count} {state}" for state, count in states.items()) if len(names) > 1 else min(states)
            seconds = f" in {time.monotonic() - began:.1f} s" if states["computed"] else ""
            log.info("%s: %s%s", bar.name if len(names) > 1 else names[0], what, seconds)
        return outcomes

    def each(self, branch: Callable[[T], R], items: Iterable[T]) -> list[R]:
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
        advice = "press Retry in this run's menu" if deployment.id else f"ralfit rerun {self.session.run}"
        return RalfitError(f"{name} failed{more}: {cause}. To continue: {advice}")

    def _name(self, template: str, label: str, call: Call | Failed) -> str:
        plain, key = template.format(""), call.key.digest if isinstance(call, Call) else call
        return plain if self._keys.setdefault(plain, key) == key else template.format(f"-{label}")

    def _start(
        self, stage: Stage, config: Config, template: str, given: Mapping[str, Any], label: str, many: bool
    ) -> str:
        call = first_failure(given) or Call(stage, self.session, config, given)
        name = self._name(template, label, call)
        if name not in self._started and isinstance(call, Failed):
            self._started[name] = call
            self.session.runs.add_task(self.session.run, TaskRecord(name=name, state="skipped"))
        elif name not in self._started and isinstance(call, Call):
            paths = {each.path for _, each in leaves(given) if isinstance(each, Ref)}
            call.name, upstream = name, [self._sources[path] for path in paths & self._sources.keys()]
            self._started[name] = self._launch(call, upstream, many)
        return name

    def _launch(self, call: Call, upstream: list[State], many: bool) -> State | PrefectFuture:
        """A task that runs alone stays on the flow's thread, since Ctrl-C and Cancel reach no other."""
        task: Any = call.stage.task()
        return task.submit(call, wait_for=upstream) if many else task(call, wait_for=upstream, return_state=True)

    def _wait(self, future: PrefectFuture) -> State:
        future.wait()
        return future.state

    def _finish(self, name: str) -> tuple[Outcome, str]:
        if isinstance(started := self._started[name], Failed):
            return started, "skipped"
        state = started if isinstance(started, State) else self._wait(started)
        result: Any = state.result(raise_on_failure=False)
        if isinstance(result, Ref):
            self._sources.setdefault(result.path, state)
            for notice in result.manifest.notices:  # they still apply when the artifact is a stored one
                self.session.tell(notice)
            return result, "cached" if state.name == "Cached" else "computed"
        if name not in self.errors:
            self.errors[name], runs, run = result, self.session.runs, self.session.run
            runs.add_task(run, TaskRecord(name=name, state="failed", error=explain(result)))
            runs.append(run, "errors.log", f"{name}\n{''.join(traceback.format_exception(result))}")
        return Failed(name), "failed"
