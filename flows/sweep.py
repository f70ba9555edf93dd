"""Any options varied over several seeds."""

from typing import Annotated, Any

from pydantic import Field

from ralfit.flows.decorator import ralfit_flow
from ralfit.flows.grid import run_grid
from ralfit.flows.parameters import (
    Data,
    Folds,
    Limit,
    MethodName,
    Model,
    Options,
    RecipeName,
    Rerun,
    Seed,
    resolve,
)
from ralfit.flows.points import Seeds, points, sweep_plan
from ralfit.flows.runner import running

Over = Annotated[
    dict[str, list[Any]] | None,
    Field(description='Values to try, such as {"allocate.sharpness": [0, 1, 2]}. Empty: those of the recipe.'),
]


@ralfit_flow
def sweep(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "default",
    over: Over = None,
    method: MethodName = None,
    folds: Folds = None,
    limit: Limit = None,
    seed: Seed = None,
    seeds: Seeds = None,
    options: Options = None,
    rerun: Rerun = None,
) -> dict[str, Any]:
    """Run every combination of some options' values, and plot the scores."""
    config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    over, seeds = sweep_plan(recipe, over, seeds, seed)
    grid = points(config, over, seeds)
    resolved = {key: list({str(each.settings[key]): each.settings[key] for each in grid}.values()) for key in over}
    with running("sweep", config, rerun or [], over=resolved, seeds=seeds) as runner:
        runner.record.result = run_grid(runner, config, grid, plot=True)
    return runner.session.runs.describe(runner.record)
