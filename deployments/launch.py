"""Runs a flow in this process, for a command."""

import errno
import logging
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import TYPE_CHECKING

from ralfit import preflight
from ralfit.config import Config
from ralfit.data.corpus import is_remote, read_corpus
from ralfit.data.splits import make_folds
from ralfit.deployments.process import SERVING, Server, answers
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.results import RunResult
from ralfit.flows.settings import ray_address
from ralfit.methods.inputs import inputs_of
from ralfit.model.source import local_folder, model_folder
from ralfit.process import configure_prefect
from ralfit.storage.models import model_identity
from ralfit.storage.store import Store

if TYPE_CHECKING:
    from prefect import Flow

NEARLY_FULL = 2**20
temporary_server = cache(Server)  # it writes to the database of `ralfit serve`, so the run appears in the UI later


def check_input(config: Config, split: bool) -> Store:
    """Refuses what it can before a server starts. Call it before importing a flow, since it configures Prefect."""
    store = Store()
    preflight.check(config)
    ray_address()
    if not is_remote(config.data.source):
        corpus = read_corpus(config.data, config.seed)
        if split:
            make_folds(corpus, config.data.folds, config.seed)
            inputs_of(config, corpus.questions)
    if local_folder(config.model):
        model_folder(config.model)
    else:
        model_identity(store, config.model)
    configure_prefect(store.root / "prefect")
    return store


class Launcher:
    """Checks the input, and finds or starts a server. Import the flow afterwards, while that server starts."""

    def __init__(self, config: Config, split: bool = False) -> None:
        self.config, self.store = config, check_input(config, split)
        address = self.store.root / SERVING
        served = address.read_text() if address.exists() and self.store.is_locked(SERVING) else ""
        self.standing_api = os.environ.get("PREFECT_API_URL", "").rstrip("/") or served
        if not self.standing_api:
            logging.getLogger("ralfit").info("starting a temporary Prefect server")
            temporary_server()
        elif not answers(self.standing_api, timeout=30):
            raise InputError("no Prefect server answers at PREFECT_API_URL: start it with `ralfit serve`, or unset it")

    def run(self, flow: "Flow", rerun: Sequence[str] = (), **arguments: object) -> RunResult:
        from ralfit.deployments.foreground import run_in_foreground

        parameters = {"options": self.config.model_dump(mode="json"), "rerun": list(rerun), **arguments}
        try:
            api = self.standing_api or temporary_server().wait()
            with redirect_stdout(sys.stderr):  # Ray and some trackers print, and stdout is for the result
                return run_in_foreground(flow, parameters, self.store, api, show_link=bool(self.standing_api))
        except RalfitError:
            if shutil.disk_usage(self.store.root).free < NEARLY_FULL:  # Prefect's server reports only "error 500"
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise
