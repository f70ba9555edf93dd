"""The main job."""

from typing import Any

from ralfit.flows.decorator import ralfit_flow
from ralfit.flows.parameters import Data, Folds, Limit, MethodName, Model, Options, RecipeName, Rerun, Seed, resolve
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.runner import running


@ralfit_flow
def full(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "default",
    method: MethodName = None,
    folds: Folds = None,
    limit: Limit = None,
    seed: Seed = None,
    options: Options = None,
    rerun: Rerun = None,
) -> dict[str, Any]:
    """Probe a model, allocate LoRA ranks, train with DPO and evaluate."""
    config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    with running("full", config, rerun or []) as runner:
        pipeline = Pipeline(runner, config)
        runner.require(pipeline.dataset())
        runner.record.result = pipeline.result()
    return runner.session.runs.describe(runner.record)
