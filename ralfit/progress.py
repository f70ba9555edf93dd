"""How the library tells whoever runs it about progress and about things the user should know."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CAUTION = "Caution: "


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
    """Something that the user should know. In a run it also reaches the report."""
    (_watcher.get() or Watcher()).notice(message)


def caution(message: str) -> None:
    """A notice that casts doubt on the result, and so keeps the verdict from being good."""
    notice(CAUTION + message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Yields the notices of the block, each of which is also shown once."""
    collector, outer, notices = Watcher(), _watcher.get() or Watcher(), list[str]()

    def keep(message: str) -> None:
        if message not in notices:
            notices.append(message)
            outer.notice(message)

    collector.notice = keep  # type: ignore[method-assign]
    with watching(collector):
        yield notices


@contextmanager
def as_detail() -> Iterator[None]:
    """Hide the progress of work that is a small part of a longer job."""
    detail = Watcher()
    detail.progress = lambda done, total: None  # type: ignore[method-assign]
    detail.notice = (_watcher.get() or Watcher()).notice  # type: ignore[method-assign]
    with watching(detail):
        yield
