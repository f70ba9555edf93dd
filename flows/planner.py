"""Walks a flow's graph without running the model, to learn its tasks' names and which of them are stored."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ralfit.config import Config
from ralfit.errors import RalfitError
from ralfit.flows.estimate import Estimator
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.runner import Failed, Outcome, Runner
from ralfit.runtime.session import Session
from ralfit.runtime.stage import Call, Stage
from ralfit.storage.store import Store
from ralfit.tasks.extract import modules


class _Unknown(RalfitError):
    """The graph needs an artifact that only the real run can make."""


class Planned(NamedTuple):
    name: str
    stored: bool
    seconds: float | None  # None where it is not estimated


class _Planner(Runner):
    """The quick tasks, on whose results the graph's shape depends, are computed into a store that is thrown away."""

    def __init__(self, session: Session, scratch: Store, estimator: Estimator | None) -> None:
        super().__init__(session)
        self.scratch, self.estimator, self.tasks = scratch, estimator, dict[str, Planned]()

    def map(
        self, stage: Stage, config: Config, calls: Mapping[str, Mapping[str, Any]], label: str = "", task: str = ""
    ) -> list[Outcome]:
        return [self._look_up(stage, config, template, given, label) for template, given in calls.items()]

    def failure(self) -> RalfitError:
        return _Unknown()

    def _look_up(self, stage: Stage, config: Config, template: str, given: Mapping[str, Any], label: str) -> Outcome:
        name, call = self._named(stage, config, template, given, label)
        found = self.session.store.find(call.key) if isinstance(call, Call) else None
        if name not in self.tasks:
            seconds = self.estimator.seconds(stage, given) if self.estimator and not found else 0
            self.tasks[name] = Planned(name, bool(found), seconds)
        if isinstance(call, Call) and not found and (stage is modules or stage.folder in ("dataset", "allocate")):
            found = self.scratch.produce(call.key, call.build)[0]
        return found or Failed(call.key.digest if isinstance(call, Call) else call.task)


def plan(session: Session, graph: Callable[[Runner], object], estimator: Estimator | None = None) -> list[Planned]:
    with TemporaryDirectory() as folder:
        planner = _Planner(session, Store(Path(folder)), estimator)
        with suppress(_Unknown):
            graph(planner)
    planner.tasks.setdefault("report", Planned("report", False, 0))
    return list(planner.tasks.values())


def plan_run(store: Store, config: Config) -> tuple[list[Planned], int]:
    """Its tasks, and the bytes that those which are not stored would need on the device."""
    with closing(Session(store, "", ())) as session:
        tasks = plan(session, lambda runner: Pipeline(runner, config).result(), estimator := Estimator(config))
    return tasks, estimator.memory() if any(task.seconds != 0 for task in tasks) else 0
