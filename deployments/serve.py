"""`ralfit serve`: the server with its UI, and a runner for the deployments."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress

import psutil
from filelock import Timeout
from httpx import HTTPError

from ralfit.deployments.guard import is_loopback
from ralfit.deployments.process import SERVING, Server
from ralfit.errors import InputError
from ralfit.flows.settings import FLOW_NAME
from ralfit.process import configure_prefect
from ralfit.storage.files import write_atomically
from ralfit.storage.store import Store

POLL_SECONDS, GRACE_SECONDS = 1, 4

log = logging.getLogger("ralfit")


def serve(host: str, port: int, announce: Callable[[str, list[str]], None]) -> None:
    """Returns when interrupted. `announce` gets the address and the deployments once they can be run."""
    if password := os.environ.get("PREFECT_SERVER_API_AUTH_STRING"):
        os.environ["PREFECT_API_AUTH_STRING"] = password
    elif not is_loopback(host):
        raise InputError(f"whoever reaches {host} could start runs: set PREFECT_SERVER_API_AUTH_STRING=user:password")
    else:
        os.environ.pop("PREFECT_SERVER_API_AUTH_STRING", None)  # Prefect would take an empty one for a password
    store = Store()
    configure_prefect(store.root / "prefect")
    try:
        with store.lock(SERVING).acquire(timeout=0.5):
            (store.root / SERVING).unlink(missing_ok=True)
            server = Server(host, port, temporary=False)
            try:
                os.environ["PREFECT_API_URL"] = f"{server.url}/api"
                os.environ["PREFECT_UI_URL"] = server.url
                write_atomically(store.root / SERVING, f"{server.url}/api")
                with suppress(KeyboardInterrupt):
                    _run_deployments(store, server, announce)
            finally:
                server.stop()
                (store.root / SERVING).unlink(missing_ok=True)
    except Timeout:
        raise InputError(f"`ralfit serve` is already running on the store in {store.root}") from None


def _run_deployments(store: Store, server: Server, announce: Callable[[str, list[str]], None]) -> None:
    # Imported while the server starts, and after the settings are in place.
    from prefect import get_client
    from prefect.runner import Runner
    from prefect.types.entrypoint import EntrypointType

    from ralfit.deployments.recovery import mark_crashed
    from ralfit.flows.catalog import DEPLOYED

    def recover() -> None:
        with suppress(HTTPError), get_client(sync_client=True) as client:
            mark_crashed(client, store)

    server.wait()
    runner = Runner(name=FLOW_NAME, query_seconds=POLL_SECONDS, pause_on_shutdown=False)
    for name, flow in DEPLOYED.items():
        runner.add_flow(flow, name, entrypoint_type=EntrypointType.MODULE_PATH)
    recover()

    async def supervise() -> None:
        stop = asyncio.Event()
        polling = asyncio.create_task(runner.start())
        while not (runner.started or polling.done()):
            await asyncio.sleep(0.05)
        for number in (signal.SIGINT, signal.SIGTERM):  # after the runner has set its own handlers
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        announce(server.url, [f"{FLOW_NAME}/{name}" for name in DEPLOYED])
        while not (stop.is_set() or polling.done()):
            if server.process.poll() is not None:
                log.warning("The Prefect server ended, and is started again; see %s", server.log)
                server.start()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
        await asyncio.to_thread(_end_runs, server)
        polling.cancel()
        with suppress(asyncio.CancelledError):
            await polling

    asyncio.run(supervise())
    recover()


def _end_runs(server: Server) -> None:
    runs = [child for child in psutil.Process().children(recursive=True) if child.pid != server.process.pid]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in runs:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        runs = psutil.wait_procs(runs, timeout=GRACE_SECONDS)[1]
