"""Starts and stops the server's process.

Prefect's own temporary server outlives a killed owner, and takes requests from any site's pages.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx

from ralfit.errors import InputError, RalfitError

SERVING = f"serve-{socket.gethostname()}"  # the lock that `ralfit serve` holds, and the file with its address
START_SECONDS = 180
_SETTINGS = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # done under a lock instead
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",  # the page's own origin, so that the UI works through a tunnel too
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",  # whole seconds: less is a busy loop
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
}


class Server:
    """The socket is bound here, so the address is known at once and early requests wait in its queue."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0, temporary: bool = True) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on port {port} of {host}; choose another with --port ({error})") from None
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        self.log = Path(os.environ["PREFECT_HOME"]) / "server.log"
        self._kind = "temporary" if temporary else "full"
        self.start()

    def start(self) -> None:
        descriptor = self._socket.fileno()
        static = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.log.parent / "ui")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ralfit.deployments.server", str(descriptor), self._kind],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[descriptor],
                env=os.environ | _SETTINGS | static,
                start_new_session=True,  # Ctrl-C must not reach it: the run still has its end to report
            )
        if self._kind == "temporary":
            self._socket.close()  # nobody restarts it, so once it is dead requests should fail at once

    def wait(self) -> str:
        """Returns the address of the API."""
        for _ in range(START_SECONDS // 2):
            if self.process.poll() is not None:
                break
            if answers(f"{self.url}/api", timeout=2):
                return f"{self.url}/api"
        raise RalfitError(f"the Prefect server did not start; see {self.log}")

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self._socket.close()


def answers(api: str, timeout: float) -> bool:
    try:
        httpx.get(f"{api}/health", timeout=timeout, trust_env=False, verify=api.startswith("https"))
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
    return True
