"""Posts to Prefect's UI from a thread of its own, so that a slow or dead server never holds up the work."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from datetime import timedelta
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from httpx import HTTPError
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import PrefectException
from prefect.logging.handlers import APILogHandler

POST_SECONDS, LOG_SECONDS = 4, 10  # a request takes a core from the work, and its other threads then wait
AFTER_STATUS = " · "

log = logging.getLogger("ralfit")


class UiPublisher:
    def __init__(self) -> None:
        self._run: tuple[UUID, str] | None = None
        self._posts: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()
        self._handler = APILogHandler()
        self._handler.addFilter(lambda record: _in_a_run() and getattr(record, "for_ui", True))
        log.addHandler(self._handler)
        log.setLevel(log.level or logging.INFO)

    def post(self, function: Callable[..., object], *arguments: Any, **options: Any) -> None:
        """The function runs in the caller's context, so Prefect files what it creates under the caller's task."""
        if _in_a_run():
            context = copy_context()
            self._posts.put(lambda: context.run(function, *arguments, **options))

    def name_run(self, run: UUID, name: str) -> None:
        self._run = run, name
        self.show_status("")

    def show_status(self, status: str) -> None:
        """In front of the run's name: the one text that a page shows at its top and keeps up to date."""
        if self._run:
            self.post(_rename, self._run[0], (status and status + AFTER_STATUS) + self._run[1])

    def close(self, timeout: float) -> None:
        log.removeHandler(self._handler)
        self._posts.put(None)
        self._thread.join(timeout)

    def _send(self) -> None:
        while post := self._posts.get():
            # The server is gone, or the run has closed its client. The store has all that the UI would have shown.
            with suppress(HTTPError, PrefectException, RuntimeError):
                post()


class ProgressBar:
    """One job's progress, in the log and as a Prefect artifact."""

    def __init__(self, ui: UiPublisher, name: str) -> None:
        self.ui, self.name = ui, name
        self._shown = self._logged = self._posted = time.monotonic()
        self._began, self._first, self._done, self._total, self._part = 0.0, 0, 0, 0, 0
        self._artifact: UUID | None = None
        self._percent: float | None = None
        self._in_name = False

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        # The pace counts from a loop's first report, since loading the model or an earlier loop says nothing of it.
        if total != self._total or done < self._done:
            self._began, self._first, self._total, self._part = now, done, total, self._part + 1
        self._done = done
        if now - max(self._shown, self._began) >= 1 and done > self._first:
            left = timedelta(seconds=round((now - self._began) * (total - done) / (done - self._first)))
            job, count = self.name + f", part {self._part}" * (self._part > 1), f"{done:,} of {total:,}"
            self._shown, for_ui = now, now - self._logged >= LOG_SECONDS
            log.info("%s: %s, %s left", job, count, left, extra={"progress": done / total, "for_ui": for_ui})
            if for_ui:
                self._logged, self._in_name = now, True
                self.ui.show_status(f"{left} left, {count} in {job}")
        if self._percent is None or now - self._posted >= POST_SECONDS:
            self._posted = now
            self._show(100 * done / total)

    def finish(self) -> None:
        if self._in_name:
            self.ui.show_status("")
        if self._percent is not None and self._percent < 100:
            self._show(100)

    def _show(self, percent: float) -> None:
        self._percent = percent
        self.ui.post(self._send, percent)

    def _send(self, percent: float) -> None:
        if percent != self._percent:
            return  # overtaken while it waited
        if self._artifact:
            update_progress_artifact(self._artifact, percent)
        else:
            self._artifact = create_progress_artifact(percent, description=f"`{self.name.replace('`', '')}`")  # type: ignore[assignment]


def _rename(run: UUID, name: str) -> None:
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(run, name)


def _in_a_run() -> bool:
    return bool(FlowRunContext.get() or TaskRunContext.get())
