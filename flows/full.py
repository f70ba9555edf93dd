"""The main job."""

from typing import Any

from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner
from ralfit.flows.parameters import resolve
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.runner import running


@flow(name="ralfit", task_runner=ThreadPoolTaskRunner(max_workers=4), persist_result=False)  # type: ignore[arg-type]
def full(
    model: str | None = None,
    data: str | None = None,
    recipe: str = "default",
    method: str | None = None,
    folds: int | None = None,
    limit: int | None = None,
    seed: int | None = None,
    options: dict[str, Any] | None = None,
    rerun: list[str] | None = None,
) -> dict[str, Any]:
    """Probe a model, allocate LoRA ranks, train with DPO and evaluate."""
    config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    with running("full", config, rerun or []) as runner:
        pipeline = Pipeline(runner, config)
        runner.require(pipeline.dataset())
        runner.record.result = pipeline.result()
    return runner.session.runs.describe(runner.record)
