"""The Prefect server's process. It is handed a listening socket, and ends when its standard input closes, so it
never outlives its owner by more than the time that it takes to store the last task states."""

import asyncio
import gc
import os
import socket
import sys
import threading
import time

from filelock import FileLock

from ralfit.deployments.guard import same_origin
from ralfit.deployments.ordering import newest_first
from ralfit.deployments.reports import with_reports
from ralfit.deployments.retry import retrying

DRAIN_SECONDS = 2


def main(descriptor: int, temporary: bool) -> None:
    gc.disable()  # importing makes millions of objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    password = settings.server.api.auth_string and settings.server.api.auth_string.get_secret_value()
    app = with_reports(newest_first(retrying(create_app(ephemeral=temporary))), password or None)
    app = same_origin(app, any_host=password is not None)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=1))

    def end_with_owner() -> None:
        os.read(sys.stdin.fileno(), 1)
        time.sleep(DRAIN_SECONDS)
        server.should_exit = True

    async def serve() -> None:
        with FileLock(settings.home / "migration.lock"):  # several runs may start their servers at once
            await provide_database_interface().create_db()
        gc.freeze()
        gc.enable()
        await server.serve([socket.socket(fileno=descriptor)])

    threading.Thread(target=end_with_owner, daemon=True).start()
    asyncio.run(serve())


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "temporary")
