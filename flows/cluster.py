"""Spreads a flow's tasks over a Ray cluster. Imported only when RALFIT_RAY_ADDRESS names one."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import ray
from prefect import State
from prefect.futures import PrefectFuture
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

from ralfit.errors import InputError
from ralfit.flows.runner import Runner
from ralfit.runtime.task import Batch

MAX_BRANCHES = 64


class ClusterTaskRunner(RayTaskRunner):
    """Give it the address in `init_kwargs`: as its own `address`, "auto" would start a cluster where it finds none."""

    def __enter__(self) -> "ClusterTaskRunner":
        try:
            return super().__enter__()
        except (ConnectionError, ValueError) as error:
            raise InputError(f"no Ray cluster answers at RALFIT_RAY_ADDRESS: {error}") from None


class ClusterRunner(Runner):
    """Each branch is a thread here that waits for its tasks there."""

    def each[T, R](self, branch: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(MAX_BRANCHES) as pool:
            try:
                futures = [pool.submit(copy_context().run, branch, item) for item in items]
                return [future.result() for future in futures]
            except BaseException:
                self.session.stopping.set()
                raise

    def _launch(self, batch: Batch, upstream: list[State]) -> State | PrefectFuture:
        if all(call.stored() for call in batch.calls):  # a hit needs no worker
            return super()._launch(batch, upstream)
        call = batch.calls[0]
        task: Any = batch.task()
        on_gpu = call.stage.needs_device and call.config.runtime.device != "cpu" and ray.cluster_resources().get("GPU")
        # A process that has loaded a model ends with its task, which frees the GPU.
        with remote_options(**{"num_gpus": 1, "max_calls": 1} if on_gpu else {}):
            return task.submit(batch, wait_for=upstream)

    def _wait(self, future: PrefectFuture) -> State:
        while not ray.wait([future.wrapped_future], timeout=0.5)[0]:  # type: ignore[attr-defined]
            self.session.check_stop()
        return super()._wait(future)
