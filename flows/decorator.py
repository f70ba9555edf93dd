"""What makes a function one of ralfit's flows."""

from collections.abc import Callable
from typing import Any

from prefect import Flow, flow
from prefect.task_runners import ThreadPoolTaskRunner


def ralfit_flow(function: Callable[..., dict[str, Any]]) -> Flow:
    """All flows share one name, so that their deployments are ralfit/full, ralfit/compare and so on."""
    runner: Any = ThreadPoolTaskRunner(max_workers=4)
    return flow(function, name="ralfit", task_runner=runner, persist_result=False)
