"""What every flow does around its graph: check the input, keep a record, and publish the result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import UUID

from prefect import Flow, State, flow, get_client
from prefect.exceptions import Pause
from prefect.runtime import deployment, flow_run

from ralfit import preflight
from ralfit.config import Config
from ralfit.errors import RalfitError
from ralfit.evaluation.results import RunResult
from ralfit.flows.planner import plan
from ralfit.flows.runner import Runner
from ralfit.flows.settings import FLOW_NAME, ray_address
from ralfit.flows.ui import publish
from ralfit.flows.watching import when_stopped
from ralfit.process import collect_cycles_seldom
from ralfit.runtime.session import Session, Stopped
from ralfit.runtime.ui import AFTER_STATUS
from ralfit.storage.runs import RunRecord, Runs, check_task_name
from ralfit.storage.store import Store


class PartlyFailed(RalfitError):
    """Some rows of an experiment failed, and `result` has the others."""

    result: RunResult


def ralfit_flow(function: Callable[..., RunResult]) -> Flow:
    """All flows share one name, so that their deployments are ralfit/full, ralfit/compare and so on."""
    runner: Any = None
    if address := ray_address():
        from ralfit.flows.cluster import ClusterTaskRunner

        runner = ClusterTaskRunner(init_kwargs={"address": address, "logging_level": "error"})
    return flow(name=FLOW_NAME, task_runner=runner, persist_result=False)(function)


def record_run(
    name: str, config: Config, rerun: list[str] | None, graph: Callable[[Runner], RunResult], **arguments: object
) -> RunResult:
    """`arguments` are the flow's own, which a rerun needs."""
    collect_cycles_seldom()  # for a deployment's process; a command has done it already
    preflight.check(config)
    runs, rerun = Runs(Store()), rerun or []
    attempts = runs.attempts(flow_run.id) if rerun else []
    redone = {task.name for each in attempts for task in runs.tasks(each.id) if task.state == "computed"}
    fields = {"flow_run": flow_run.id, "attempt": flow_run.run_count, "rerun": rerun, "arguments": arguments}
    with runs.recording(flow=name, config=config.model_dump(mode="json"), **fields) as record:
        session = Session(runs.store, record.id, rerun, redone)
        runner = _runner(session)
        session.ui.name_run(UUID(record.flow_run), _name(record))
        logging.getLogger("ralfit").info("run %s", record.id)
        try:
            with _stopping_with_the_deployment(session):
                _check_plan(session, config, graph)
                record.result = graph(runner)
        except BaseException as error:
            if not isinstance(error, Exception):
                session.stopping.set()
            raise
        finally:
            if session.stopping.is_set():  # a task that is cut short leaves its progress there
                session.ui.show_status("")
            session.ui.post(publish, runs, record)
            session.close()
        if runner.errors:
            failure = PartlyFailed(runner.failure())
            failure.result = runs.describe(record) | RunResult(status="failed")
            raise failure
    return runs.describe(record)


def _check_plan(session: Session, config: Config, graph: Callable[[Runner], RunResult]) -> None:
    """Finds now what would otherwise fail only after training."""
    # On Ray, a judge loads on another machine.
    judged = config.eval.judge.aspects and not (config.eval.judge.kind == "model" and ray_address())
    tasks = plan(session, graph) if session.rerun or judged else []
    for pattern in session.rerun:
        check_task_name(pattern, [task.name for task in tasks])
    if judged and not all(task.stored for task in tasks if "-judge-" in task.name):
        preflight.try_judges(config)


@contextmanager
def _stopping_with_the_deployment(session: Session) -> Iterator[None]:
    """Ends the process and frees the device on Pause or Cancel. Resume starts another, from the last checkpoint."""
    states: list[State] = []

    def stop(state: State) -> None:
        states.append(state)
        session.stopping.set()

    with ExitStack() as stack:
        if deployment.id:
            stack.enter_context(
                when_stopped(stack.enter_context(get_client(sync_client=True)), UUID(flow_run.id), stop)
            )
        try:
            yield
        except Stopped:
            raise Pause(state=states[0]) from None  # Prefect then leaves the run in the state that it has


def _runner(session: Session) -> Runner:
    if not ray_address():
        return Runner(session)
    from ralfit.flows.cluster import ClusterRunner

    return ClusterRunner(session)


def _name(record: RunRecord) -> str:
    """After the record, so that the UI and `ralfit runs` agree. The name given in the run form stays in front."""
    given = (flow_run.name or "").rpartition(AFTER_STATUS)[2].partition(" | ")[0]
    return f"{given} | {record.id}" if deployment.id else record.id
