"""Runs a stage as a Prefect task. A fold's probes are one task, since sixty would make the UI's graph illegible."""

import socket
from collections.abc import Sequence
from typing import Any

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment
from prefect.states import Completed

from ralfit.errors import DownloadError, InputError, without_frames
from ralfit.runtime.stage import Call, Done
from ralfit.runtime.ui import ProgressBar

RETRY_SECONDS = [1.0, 5.0, 20.0]


class Batch:
    """Calls of one stage, each with an artifact of its own. No dataclass, or Prefect would walk and copy it."""

    def __init__(self, name: str, calls: Sequence[Call]) -> None:
        self.name, self.calls = name, calls

    def task(self) -> Task:
        function = self.calls[0].stage.function
        return Task(
            _run,
            name=function.__name__,
            description=function.__doc__,
            task_run_name="{batch.name}",
            cache_policy=NO_CACHE,  # Prefect's own cache answers for a deleted or edited file
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=lambda task, run, state: isinstance(state.data, DownloadError),
        )


class Results:
    """By name, what became of each call. If any failed, the task raises its error with these as `results`."""

    def __init__(self) -> None:
        self.done, self.errors = dict[str, Done](), dict[str, Exception]()


def how_to_continue(run: str) -> str:
    return "To continue: " + ("press Retry in the run's menu" if deployment.id else f"ralfit rerun {run}")


def _run(batch: Batch) -> Any:
    session, results, alone = batch.calls[0].session, Results(), len(batch.calls) == 1
    if not session.runs.folder(session.run).is_dir():
        raise InputError(f"{socket.gethostname()} does not share the store in {session.store.root}")
    bar = ProgressBar(session.ui, batch.name)
    for number, call in enumerate(batch.calls, 1):
        session.check_stop()
        call.bar = bar if alone else None
        try:
            results.done[call.name] = done = call.run()
        except Exception as error:
            results.errors[call.name] = without_frames(error)
            # Prefect logs no traceback where it declines a retry.
            get_run_logger().error("%s failed. %s\n%s", call.name, how_to_continue(session.run), error.__notes__[-1])
        else:
            if done.computed and not alone:
                bar.update(number, len(batch.calls))
    bar.finish()
    if failure := next(iter(results.errors.values()), None):
        failure.results = results  # type: ignore[attr-defined]
        raise failure
    return results if any(each.computed for each in results.done.values()) else Completed(name="Cached", data=results)
