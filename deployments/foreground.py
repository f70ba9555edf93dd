"""Does for a command's flow run what a runner does for a deployment's: creates it, and honours Cancel."""

import logging
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from httpx import HTTPError, HTTPStatusError
from prefect import Flow, State
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import SyncClientContext
from prefect.events.clients import PrefectEventsClient
from prefect.events.worker import EventsWorker
from prefect.exceptions import TerminationSignal
from prefect.flow_engine import run_flow
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Cancelled
from prefect.utilities.callables import get_call_parameters

from ralfit.deployments.recovery import end, launch_mark, mark_crashed
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.results import RunResult
from ralfit.flows.watching import when_stopped
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

log = logging.getLogger("ralfit")


def run_in_foreground(flow: Flow, parameters: dict[str, Any], store: Store, api: str, show_link: bool) -> RunResult:
    lock, parameters = f"launch-{secrets.token_hex(8)}", get_call_parameters(flow.fn, (), parameters)
    with store.lock(lock), _connected(api) as client:
        mark_crashed(client, store)
        run = client.create_flow_run(
            flow, parameters=flow.serialize_parameters(parameters), context=launch_mark(store, lock)
        )
        if show_link:
            log.info("watch it at %s/runs/flow-run/%s", api.removesuffix("/api"), run.id)
        thread = threading.get_ident()

        def interrupt(state: State) -> None:
            if not (state.is_completed() or state.is_failed()):
                signal.pthread_kill(thread, signal.SIGINT)

        try:
            with when_stopped(client, run.id, interrupt):
                return run_flow(flow, run, parameters)  # type: ignore[return-value]
        except (KeyboardInterrupt, TerminationSignal):
            with suppress(HTTPError):
                end(client, run.id, Cancelled(message="Stopped. Finished tasks are stored."))
            raise KeyboardInterrupt from None
        except HTTPError:
            return _outcome_in_store(Runs(store), run.id)


@contextmanager
def _connected(api: str) -> Iterator[SyncPrefectClient]:
    if not os.environ.get("PREFECT_API_KEY"):  # Prefect Cloud has a client of its own
        # By default each event waits 7 s for a dead server, and the command cannot exit until all have.
        EventsWorker.set_client_override(PrefectEventsClient, api_url=api, reconnection_attempts=2)
    try:
        with temporary_settings({PREFECT_API_URL: api}), SyncClientContext.get_or_create() as context:
            yield context.client
    except HTTPError as error:
        if isinstance(error, HTTPStatusError) and error.response.status_code == 401:
            raise InputError("the Prefect server wants a password: set PREFECT_API_AUTH_STRING") from None
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise RalfitError(f"the Prefect server failed ({cause}); finished tasks are stored, so run it again") from None
    finally:
        EventsWorker.set_client_override(None)


def _outcome_in_store(runs: Runs, flow_run: UUID) -> RunResult:
    record = next(iter(runs.attempts(flow_run)), None)
    log.warning("The Prefect server stopped answering, so the UI will not show how this run ended.")
    if record and record.status == "completed":
        return runs.describe(record)
    raise RalfitError(record.error if record and record.error else "the run did not start; run it again")
