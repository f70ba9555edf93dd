"""Chooses the Prefect server that a run reports to. Prefect reads its settings on import, so this comes first."""

import os
import socket
from functools import cache

from ralfit.deployments.process import Server
from ralfit.process import configure_prefect
from ralfit.storage.store import Store

SERVING = f"serve-{socket.gethostname()}"  # the lock that `ralfit serve` holds, and the file with its address


def configure(store: Store) -> None:
    configure_prefect(store.root / "prefect")


def standing_api(store: Store) -> str | None:
    """PREFECT_API_URL, or else that of this store's `ralfit serve`."""
    if api := os.environ.get("PREFECT_API_URL"):
        return api.rstrip("/")
    address = store.root / SERVING
    return address.read_text() if address.exists() and store.is_locked(SERVING) else None


@cache
def temporary_server() -> Server:
    """It writes to the database of `ralfit serve`, so that the run appears in the UI later."""
    return Server()
