"""Methods side by side: the paper's Table 1, for any model and data."""

from typing import Annotated, Any

from pydantic import Field

from ralfit.flows.decorator import ralfit_flow
from ralfit.flows.grid import run_grid
from ralfit.flows.parameters import Data, Folds, Limit, Model, Options, RecipeName, Rerun, Seed, resolve
from ralfit.flows.points import METHOD, Seeds, points
from ralfit.flows.runner import running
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
) -> dict[str, Any]:
    """Train and score several methods on the same splits, with paired intervals."""
    config = resolve(recipe, options, model=model, data=data, folds=folds, limit=limit, seed=seed)
    methods, seeds = methods or list(METHODS), seeds or None
    grid = points(config, {METHOD: methods}, seeds)
    with running("compare", config, rerun or [], methods=methods, seeds=seeds) as runner:
        runner.record.result = run_grid(runner, config, grid, plot=False)
    return runner.session.runs.describe(runner.record)
