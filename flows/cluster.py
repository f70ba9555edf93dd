"""Spreads a flow's tasks over a Ray cluster. Imported only when RALFIT_RAY_ADDRESS names one."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import ray
from prefect import State, Task
from prefect.client.schemas.objects import TaskRunResult
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture
from prefect.utilities.callables import get_call_parameters
from prefect.utilities.engine import get_state_for_result, link_state_to_task_run_result
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

from ralfit.errors import InputError
from ralfit.flows.runner import R, Runner, T, leaves
from ralfit.storage.artifacts import Ref
from ralfit.storage.runs import RunRecord
from ralfit.tasks.session import Session
from ralfit.tasks.stage import Scope, Stage, Work

MAX_BRANCHES = 64


class ClusterTaskRunner(RayTaskRunner):
    def __enter__(self) -> "ClusterTaskRunner":
        try:
            return super().__enter__()
        except (ConnectionError, ValueError) as error:
            raise InputError(f"no Ray cluster answers at RALFIT_RAY_ADDRESS: {error}") from None


def task_runner(address: str) -> RayTaskRunner:
    # Given as the runner's own `address`, "auto" would start a cluster where it finds none.
    return ClusterTaskRunner(init_kwargs={"address": address, "logging_level": "error"})


class ClusterRunner(Runner):
    """Each branch is a thread here that waits for its tasks there. Branches that share a task take turns asking."""

    def __init__(self, session: Session, record: RunRecord) -> None:
        super().__init__(session, record)
        self._turns: dict[str, threading.Lock] = {}

    def call(self, task: Task, scope: Scope, name: str, **inputs: Any) -> Ref | None:
        with self._turns.setdefault(name, threading.Lock()):
            return super().call(task, scope, name, **inputs)

    def fan_out(self, task: Task, scope: Scope, calls: Mapping[str, Mapping[str, Any]]) -> list[Ref | None]:
        with self._turns.setdefault(min(calls, default=""), threading.Lock()):
            return super().fan_out(task, scope, calls)

    def each(self, branch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(MAX_BRANCHES) as pool:
            try:
                futures = [pool.submit(copy_context().run, branch, item) for item in items]
                return [future.result() for future in futures]
            except BaseException:
                self.session.stopping.set()
                raise

    def _run(self, task: Task, scope: Scope, name: str, inputs: Mapping[str, Any]) -> State:
        return self._wait(self._submit(task, scope, name, inputs))

    def _submit(self, task: Task, scope: Scope, name: str, inputs: Mapping[str, Any]) -> PrefectFuture | State:
        assert isinstance(task, Stage)
        if (work := self._missing(task, scope, name, inputs)) is None:
            return super()._run(task, scope, name, inputs)
        context = FlowRunContext.get()
        assert context is not None
        # Prefect finds edges by the identity of objects, which does not survive the trip to a worker.
        links = [get_state_for_result(value) for value in leaves(inputs) if isinstance(value, Ref)]
        upstream = filter(None, (link[0].state_details.task_run_id for link in links if link))
        edges: Any = {"inputs": {TaskRunResult(id=each) for each in upstream}}
        parameters = get_call_parameters(task.fn, (scope, name), dict(inputs))
        with remote_options(**_resources(work, scope)):
            return context.task_runner.submit(task, parameters, dependencies=edges)

    def _wait(self, future: PrefectFuture | State) -> State:
        if isinstance(future, State):
            return future
        while not ray.wait([future.wrapped_future], timeout=0.5)[0]:  # type: ignore[attr-defined]
            self.session.check_stop()
        state = super()._wait(future)
        if state.is_completed():
            link_state_to_task_run_result(state, state.result())
        return state

    def _missing(self, task: Stage, scope: Scope, name: str, inputs: Mapping[str, Any]) -> Work | None:
        """A hit needs no worker, and neither does a task that cannot even be described."""
        with suppress(Exception):  # it is raised again when the task runs here, and reported as that task's failure
            work = task.describe(scope, **inputs)
            self.session.runs.pin(self.record.id, work.recipe)
            if self.session.again(name) or not self.session.store.find(work.recipe):
                return work
        return None


def _resources(work: Work, scope: Scope) -> dict[str, int]:
    if not (work.needs_device and scope.config.runtime.device != "cpu" and ray.cluster_resources().get("GPU")):
        return {}
    # A process that has loaded a model ends with its task, which frees the GPU. Probes are too short for that.
    return {"num_gpus": 1, "max_calls": 0 if work.recipe.stage == "probe" else 1}
