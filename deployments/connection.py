"""Chooses the Prefect server that a run reports to. Prefect reads its settings on import, so this comes first."""

import os
import socket
from functools import cache

from ralfit.deployments.process import Server
from ralfit.storage.store import Store

SERVING = f"serve-{socket.gethostname()}"  # the lock that `ralfit serve` holds, and the file with its address


def configure(store: Store) -> None:
    os.environ.setdefault("PREFECT_HOME", str(store.root / "prefect"))
    os.makedirs(os.environ["PREFECT_HOME"], exist_ok=True)  # noqa: PTH103
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("PREFECT_LOGGING_TO_API_BATCH_INTERVAL", "1")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    # Tracebacks belong in the UI and in the run's errors.log; the terminal gets one line.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    # A proxy cannot reach this machine's loopback.
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if bypass != "*" and "127.0.0.1" not in bypass:
        os.environ["no_proxy"] = f"{bypass},127.0.0.1".lstrip(",")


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
