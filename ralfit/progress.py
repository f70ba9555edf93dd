"""How the library tells whoever runs it about progress and about things the user should know."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Watcher:
    def progress(self, done: int, total: int) -> None:
        """Called after each batch."""
        logging.getLogger("ralfit").info("%d of %d", done, total, extra={"progress": done / total})

    def notice(self, message: str) -> None:
        logging.getLogger("ralfit").warning(message)


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def progress(done: int, total: int) -> None:
    (_watcher.get() or Watcher()).progress(done, total)


def notice(message: str) -> None:
    (_watcher.get() or Watcher()).notice(message)


@contextmanager
def as_detail() -> Iterator[None]:
    """Hide the progress of work that is a small part of a longer job."""
    detail = Watcher()
    detail.progress = lambda done, total: None  # type: ignore[method-assign]
    detail.notice = (_watcher.get() or Watcher()).notice  # type: ignore[method-assign]
    with watching(detail):
        yield
