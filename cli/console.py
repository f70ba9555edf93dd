"""The log on stderr. On a terminal, progress is one line that redraws itself."""

import logging
import sys
import time
from typing import Any

from ralfit.report.text import one_line

QUIET_SECONDS = 10  # between lines of progress in a file


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._written = time.monotonic()
        self._bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        text, share = one_line(record.getMessage()), getattr(record, "progress", None)
        if share is not None and share < 1 and sys.stderr.isatty():
            self._show(text, share)
            return
        if self._bar:
            self._bar.stop()
            self._bar = None
        if share is None or time.monotonic() - self._written >= QUIET_SECONDS:
            self._written = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    def _show(self, text: str, share: float) -> None:
        from rich import console, progress

        if not self._bar:
            columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), auto_refresh=False, transient=True
            )
            self._bar.start()
            self._bar.add_task(text, total=1)
        self._bar.update(self._bar.task_ids[0], description=text, completed=share, refresh=True)
