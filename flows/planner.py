"""Walks a flow's graph without running the model, to learn its tasks' names and which of them are stored."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ralfit.config import Config
from ralfit.errors import RalfitError
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.runner import Failed, Outcome, Runner
from ralfit.runtime.session import Session
from ralfit.runtime.stage import Call, Stage
from ralfit.storage.store import Store
from ralfit.tasks.extract import modules


class _Unknown(RalfitError):
    """The graph needs an artifact that only the real run can make."""


class _Planner(Runner):
    """The quick tasks, on whose results the graph's shape depends, are computed into a store that is thrown away."""

    def __init__(self, session: Session, scratch: Store) -> None:
        super().__init__(session)
        self.scratch, self.stored = scratch, dict[str, bool]()

    def map(
        self, stage: Stage, config: Config, calls: Mapping[str, Mapping[str, Any]], label: str = "", task: str = ""
    ) -> list[Outcome]:
        return [self._look_up(stage, config, template, given, label) for template, given in calls.items()]

    def failure(self) -> RalfitError:
        return _Unknown()

    def _look_up(self, stage: Stage, config: Config, template: str, given: Mapping[str, Any], label: str) -> Outcome:
        name, call = self._named(stage, config, template, given, label)
        found = self.session.store.find(call.key) if isinstance(call, Call) else None
        self.stored[name] = bool(found)
        if isinstance(call, Call) and not found and (stage is modules or stage.folder in ("dataset", "allocate")):
            found = self.scratch.produce(call.key, call.build)[0]
        return found or Failed(call.key.digest if isinstance(call, Call) else call.task)


def plan(session: Session, graph: Callable[[Runner], object]) -> dict[str, bool]:
    """Each task's name, and whether it is stored."""
    with TemporaryDirectory() as folder:
        planner = _Planner(session, Store(Path(folder)))
        with suppress(_Unknown):
            graph(planner)
    return planner.stored | {"report": planner.stored.get("report", False)}


def plan_run(store: Store, config: Config) -> dict[str, bool]:
    with closing(Session(store, "", ())) as session:
        return plan(session, lambda runner: Pipeline(runner, config).result())
