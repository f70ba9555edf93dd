"""Methods side by side: the paper's Table 1, for any model and data."""

from functools import partial
from typing import Annotated

from pydantic import Field

from ralfit.config import resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.grid import run_grid
from ralfit.flows.parameters import Data, Folds, Limit, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.points import METHOD, Seeds, points
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.methods.table import METHODS

Methods = Annotated[list[str] | None, Field(description=f"Empty: all of {', '.join(METHODS)}.")]


@ralfit_flow
def compare(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "default",
    methods: Methods = None,
    folds: Folds = None,
    limit: Limit = None,
    seed: Seed = None,
    seeds: Seeds = None,
    options: Options = None,
    rerun: Rerun = None,
) -> RunResult:
    """Train and score several methods on the same splits, with paired intervals."""
    config = resolve(recipe, options, model=model, data=data, folds=folds, limit=limit, seed=seed)
    methods, seeds = methods or list(METHODS), seeds or None
    grid = points(config, {METHOD: methods}, seeds)
    graph = partial(run_grid, config=config, points=grid, plot=False)
    return record_run("compare", config, rerun, graph, methods=methods, seeds=seeds)
