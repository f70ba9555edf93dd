"""The main job."""

from ralfit.config import resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.parameters import Data, Folds, Limit, MethodName, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.recording import ralfit_flow, record_run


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
) -> RunResult:
    """Probe a model, allocate LoRA ranks, train and evaluate."""
    config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    return record_run("full", config, rerun, lambda runner: Pipeline(runner, config).result())
