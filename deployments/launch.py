"""Runs a flow in this process, for a command."""

import errno
import logging
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from ralfit.config import Config
from ralfit.deployments.connection import configure, standing_api, temporary_server
from ralfit.deployments.process import answers
from ralfit.errors import InputError, RalfitError
from ralfit.flows.preflight import check_input
from ralfit.flows.settings import ray_address
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

NEARLY_FULL = 2**20

log = logging.getLogger("ralfit")


def launch(flow: str, config: Config, rerun: Sequence[str], arguments: dict[str, Any]) -> dict[str, Any]:
    store = Store()
    try:
        with redirect_stdout(sys.stderr):  # Ray and some trackers print, and stdout is for the result
            return _launch(store, flow, config, rerun, arguments)
    except InputError:
        raise
    except RalfitError:
        if shutil.disk_usage(store.root).free < NEARLY_FULL:  # Prefect's server reports it only as "error 500"
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        raise


def _launch(store: Store, flow: str, config: Config, rerun: Sequence[str], arguments: dict[str, Any]) -> dict[str, Any]:
    options = config.model_dump(mode="json")
    earlier = [record for record in Runs(store).all() if record.status == "completed"]
    new_data = all(record.config.get("data") != options["data"] for record in earlier)
    check_input(store, config, fetch=new_data, split=flow == "full")
    on_cluster = ray_address()
    configure(store)
    if api := standing_api(store):
        if not answers(api, timeout=30):
            raise InputError("no Prefect server answers at PREFECT_API_URL: start it with `ralfit serve`, or unset it")
        server = None
    else:
        log.info("starting a temporary Prefect server")
        server = temporary_server()
    from ralfit.deployments.foreground import run_in_foreground

    function = getattr(import_module(f"ralfit.flows.{flow}"), flow)
    if server:
        same = options | {"runtime": None}
        if not on_cluster and (rerun or all(record.config | {"runtime": None} != same for record in earlier)):
            import_module("ralfit.model.language_model")  # there will be work to do, and torch takes as long to import
        server.wait()
    parameters = {"options": options, "rerun": list(rerun), **arguments}
    return run_in_foreground(function, parameters, store, api or f"{temporary_server().url}/api", show_link=bool(api))
