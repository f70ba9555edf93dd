"""Any options varied over several seeds."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field

from ralfit.config import resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.grid import run_grid
from ralfit.flows.parameters import Data, Folds, Limit, MethodName, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.points import Seeds, points, sweep_plan
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.flows.typed import parse_over

Over = Annotated[
    str | dict[str, Any] | None,  # the run form has no field for a mapping
    Field(description="Values to try, an option a line, such as allocate.sharpness=0,1,2. Empty: those of the recipe."),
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
) -> RunResult:
    """Run every combination of some options' values, and plot the scores."""
    config = resolve(recipe, options, model=model, data=data, method=method, folds=folds, limit=limit, seed=seed)
    if isinstance(over, str):
        over = parse_over([line for line in over.splitlines() if line.strip()])
    over, seeds = sweep_plan(recipe, over, seeds, seed)
    grid = points(config, over, seeds)
    resolved = {key: list({str(each.settings[key]): each.settings[key] for each in grid}.values()) for key in over}
    graph = partial(run_grid, config=config, points=grid, plot=True)
    return record_run("sweep", config, rerun, graph, over=resolved, seeds=seeds)
