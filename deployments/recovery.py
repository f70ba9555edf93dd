"""Tells Prefect about runs that were killed. It would show them as Running for ever, and refuse to retry them."""

import socket
from uuid import UUID

from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Crashed

from ralfit.flows.settings import FLOW_NAME
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

_UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


def launch_mark(store: Store, lock: str) -> dict[str, str]:
    """Goes in the context of a flow run that a command starts, which may be killed before the run has a record."""
    return {"ralfit_store": f"{socket.gethostname()}:{store.root}", "ralfit_lock": lock}


def mark_crashed(client: SyncPrefectClient, store: Store) -> None:
    unfinished = client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": [FLOW_NAME]}}),
        flow_run_filter=FlowRunFilter.model_validate(_UNFINISHED),
    )
    records = Runs(store).all() if unfinished else []
    ended = {(record.flow_run, record.attempt) for record in records if record.status == "interrupted"}

    def is_dead(run: FlowRun) -> bool:
        if (lock := run.context.get("ralfit_lock")) and run.context == launch_mark(store, lock):
            return not store.is_locked(lock)
        retry_is_starting = run.state is not None and run.state.is_pending()
        return (str(run.id), run.run_count) in ended and not retry_is_starting

    for run in filter(is_dead, unfinished):
        end(client, run.id, Crashed(message="Its process is gone. Finished tasks are stored; run it again."))


def end(client: SyncPrefectClient, run: UUID, state: State) -> None:
    tasks = client.read_task_runs(
        flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": [run]}}),
        task_run_filter=TaskRunFilter.model_validate(_UNFINISHED),
    )
    for task in tasks:
        client.set_task_run_state(task.id, state.fresh_copy(), force=True)
    client.set_flow_run_state(run, state, force=True)
