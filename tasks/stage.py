"""Makes a Prefect task of a function that describes one artifact: its recipe, and how to build it."""

import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from ralfit.config import Config
from ralfit.errors import DownloadError, InputError
from ralfit.progress import Watcher, watching
from ralfit.storage.artifacts import CacheKey
from ralfit.storage.runs import TaskRecord
from ralfit.storage.store import Workspace
from ralfit.tasks.session import Session, library_versions
from ralfit.tasks.ui import ProgressBar

RETRY_SECONDS = [1.0, 5.0, 20.0]


class Work(NamedTuple):
    recipe: CacheKey
    build: Callable[[Workspace], None]
    needs_device: bool = False


class Scope:
    """A run's session with one configuration. Opaque, so that Prefect does not walk and copy it for every task."""

    def __init__(self, session: Session, config: Config) -> None:
        self.session, self.config = session, config


class Stage(Task):
    """`describe(scope, **inputs)` must be cheap: it runs on a hit too."""

    def __init__(self, describe: Callable[..., Work]) -> None:
        def run(scope: Scope, name: str, **inputs: Any) -> Any:
            return _run(describe, scope, name, inputs)

        self.describe = describe
        super().__init__(
            run,
            name=describe.__name__,
            description=describe.__doc__,
            task_run_name="{name}",
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=_may_pass,
        )


def stage(describe: Callable[..., Work]) -> Stage:
    return Stage(describe)


class _TaskWatcher(Watcher):
    def __init__(self, session: Session, bar: ProgressBar | None, notices: list[str]) -> None:
        self.session, self.bar, self.notices = session, bar, notices

    def progress(self, done: int, total: int) -> None:
        self.session.check_stop()
        if self.bar:
            self.bar.update(done, total)

    def notice(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)
        self.session.tell(message)


def _run(describe: Callable[..., Work], scope: Scope, name: str, inputs: dict[str, Any]) -> Any:
    session, started = scope.session, time.monotonic()
    session.check_stop()
    if not session.runs.folder(session.run).is_dir():
        raise InputError(f"{socket.gethostname()} does not share the store in {session.store.root}")
    work, again = describe(scope, **inputs), session.again(name)
    # Probes have one bar between them.
    bar = None if work.recipe.stage == "probe" else ProgressBar(session.ui, name)

    def build(space: Workspace) -> None:
        space.environment |= library_versions()
        with watching(_TaskWatcher(session, bar, space.notices)):
            work.build(space)
        if bar:
            bar.finish()

    session.runs.pin(session.run, work.recipe)
    ref, computed = None if again else session.store.find(work.recipe), False
    if ref is None:
        if work.needs_device:
            session.take_device()  # before the artifact's lock, or two runs could wait for each other
        ref, computed = session.store.produce(work.recipe, build, again)
    seconds, path = time.monotonic() - started, session.store.relative(ref.path)
    record = TaskRecord(name=name, state="computed" if computed else "cached", seconds=seconds, path=path)
    session.runs.add_task(session.run, record)
    return ref if computed else Completed(name="Cached", data=ref)


def _may_pass(task: Task, task_run: object, state: State) -> bool:
    return isinstance(state.data, DownloadError)
