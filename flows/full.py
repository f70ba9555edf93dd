"""The main job."""

from prefect.runtime import flow_run

from ralfit.config import resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.parameters import Adapter, Data, Folds, Limit, MethodName, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.storage.adapters import continuing
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store


@ralfit_flow
def full(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "default",
    adapter: Adapter = None,
    method: MethodName = None,
    folds: Folds = None,
    limit: Limit = None,
    seed: Seed = None,
    options: Options = None,
    rerun: Rerun = None,
) -> RunResult:
    """Probe a model, allocate LoRA ranks, train and evaluate."""
    if adapter and (earlier := Runs(Store()).attempts(flow_run.id)):
        config = earlier[0].options  # on Retry or Resume, `last` has become this run itself
    else:
        options = continuing(adapter, model, options)
        config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    return record_run("full", config, rerun, lambda runner: Pipeline(runner, config).result())
