"""Notices Pause and Cancel. Prefect acts on them only between tasks, and one task can train for hours."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from httpx import HTTPError
from prefect import State
from prefect.client.orchestration import SyncPrefectClient

POLL_SECONDS = 2


@contextmanager
def when_stopped(client: SyncPrefectClient, run: UUID, act: Callable[[State], object]) -> Iterator[None]:
    """Calls `act` from another thread if the run leaves its first Running state, as it also does on a quick Resume."""
    ended = threading.Event()

    def watch() -> None:
        running = None
        while not ended.is_set():
            with suppress(HTTPError, RuntimeError):  # a dead server, or a client that has just been closed
                state = client.read_flow_run(run).state
                running = running or (state.id if state and state.is_running() else None)
                starting = state is None or (not running and (state.is_pending() or state.is_scheduled()))
                if state and not (starting or state.id == running or ended.is_set()):
                    act(state)
                    return
            ended.wait(POLL_SECONDS)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
