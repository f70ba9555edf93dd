"""What makes a function one of ralfit's flows."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from prefect import Flow, flow
from prefect.task_runners import ThreadPoolTaskRunner

from ralfit.flows.settings import FLOW_NAME, ray_address


def ralfit_flow(function: Callable[..., dict[str, Any]]) -> Flow:
    """All flows share one name, so that their deployments are ralfit/full, ralfit/compare and so on."""
    address = ray_address()
    runner: Any = import_module("ralfit.flows.cluster").task_runner(address) if address else ThreadPoolTaskRunner(4)
    return flow(name=FLOW_NAME, task_runner=runner, persist_result=False)(function)
