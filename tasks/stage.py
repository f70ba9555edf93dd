"""Makes a Prefect task of a function that describes one artifact: its recipe, and how to build it."""

import logging
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from ralfit.storage.artifacts import Recipe
from ralfit.storage.runs import TaskRecord
from ralfit.storage.store import Workspace
from ralfit.tasks.session import Session, library_versions

from ralfit.config import Config
from ralfit.progress import Watcher, watching

log = logging.getLogger("ralfit")


class Work(NamedTuple):
    recipe: Recipe
    build: Callable[[Workspace], None]
    needs_device: bool = False


class Scope:
    """A run's session with one configuration. Opaque, so that Prefect does not walk and copy it for every task."""

    def __init__(self, session: Session, config: Config) -> None:
        self.session, self.config = session, config


class _TaskWatcher(Watcher):
    def __init__(self, name: str, notices: list[str]) -> None:
        self.name, self.notices, self.shown_at = name, notices, time.monotonic()

    def progress(self, done: int, total: int) -> None:
        if time.monotonic() - self.shown_at > 5:
            self.shown_at = time.monotonic()
            log.info("%s: %d of %d", self.name, done, total)

    def notice(self, message: str) -> None:
        self.notices.append(message)
        super().notice(message)


def stage(describe: Callable[..., Work]) -> Task:
    """`describe(scope, **inputs)` must be cheap: it runs on a hit too."""

    def run(scope: Scope, name: str, **inputs: Any) -> Any:
        session, started = scope.session, time.monotonic()
        again = any(fnmatchcase(name, pattern) for pattern in session.rerun)
        work = describe(scope, **inputs)

        def build(space: Workspace) -> None:
            space.environment |= library_versions()
            with watching(_TaskWatcher(name, space.notices)):
                work.build(space)

        ref, computed = None if again else session.store.find(work.recipe), False
        if ref is None:
            if work.needs_device:
                session.take_device()  # before the artifact's lock, or two runs could wait for each other
            ref, computed = session.store.produce(work.recipe, build, again)
        seconds, path = time.monotonic() - started, session.store.relative(ref.path)
        record = TaskRecord(name=name, state="computed" if computed else "cached", seconds=seconds, path=path)
        session.runs.add_task(session.run, record)
        if not name.startswith("probe"):
            log.info("%s: %s in %.1f s", name, record.state, seconds)
        return ref if computed else Completed(name="Cached", data=ref)

    return task(run, name=describe.__name__, task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
