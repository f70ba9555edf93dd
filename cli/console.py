"""The log on stderr. On a terminal, progress is one line that redraws itself."""

import logging
import shutil
import sys
import time

from ralfit.report.text import printable

BAR, QUIET_SECONDS = 24, 10


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._written = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        text, share, terminal = one_line(record.getMessage()), getattr(record, "progress", None), sys.stderr.isatty()
        if share is not None and terminal:
            bar = ("#" * round(BAR * share)).ljust(BAR, ".")
            text = f"[{bar}] {text}"[: shutil.get_terminal_size().columns - 1] + "\r"
        elif share is None or time.monotonic() - self._written >= QUIET_SECONDS:
            text += "\n"
        else:
            return
        self._written = time.monotonic()
        print("\x1b[K" * terminal + text, end="", file=sys.stderr, flush=True)


def one_line(value: object) -> str:
    """One line, in which a user's text cannot steer the terminal."""
    return printable(" ".join(str(value).splitlines()))
