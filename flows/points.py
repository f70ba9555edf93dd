"""The configurations that a comparison or a sweep runs. Cheap to import, so a command can check them first."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from ralfit import preflight
from ralfit.config import Config, dotted, resolve
from ralfit.config.resolver import read_recipe
from ralfit.errors import InputError
from ralfit.evaluation.results import Setting

Seeds = Annotated[list[int] | None, Field(description="Repeat everything under each of these seeds.")]

MAX_RUNS = 1000
METHOD, OURS = "method.name", "ralfit"


class Point(NamedTuple):
    name: str
    settings: dict[str, Setting]
    against: str  # the point that it is compared with
    label: str  # part of its tasks' names
    configs: list[Config]  # one a seed


def sweep_plan(
    recipe: str, over: Mapping[str, Any] | None, seeds: list[int] | None, seed: int | None
) -> tuple[dict[str, Any], list[int] | None]:
    """The recipe's [sweep] table under what was given. `over` replaces it key by key, and one `seed` its seeds."""
    table = {key[6:]: value for key, value in read_recipe(recipe).items() if key.startswith("sweep.")}
    planned = table.pop("seeds", None)
    if unknown := [key for key in table if not key.startswith("over.")]:
        raise InputError(f"{recipe}: unknown key sweep.{unknown[0]}; [sweep] takes seeds and a table `over`")
    varied = {key.removeprefix("over."): values for key, values in table.items()} | dotted(over or {})
    return varied, seeds or (planned if seed is None else None)


def seeded(config: Config, seeds: Sequence[int] | None) -> list[Config]:
    if seeds is None:
        return [config]
    if not isinstance(seeds, list) or not seeds:
        raise InputError(f"seeds must be a list of numbers, not {seeds!r}")
    configs = [config.changed({"seed": seed}) for seed in seeds]
    if len({each.seed for each in configs}) < len(configs):
        raise InputError("a seed is listed twice")
    return configs


def points(config: Config, over: Mapping[str, Sequence[Any]], seeds: Sequence[int] | None) -> list[Point]:
    """Every combination of the values. Each is compared with RaLFiT at the same values, or else with the first."""
    _check(over, len(seeded(config, seeds)))
    configs = [
        resolve("default", dotted(config.model_dump()) | dict(zip(over, values, strict=True)))
        for values in product(*over.values())
    ]
    for each in configs:
        preflight.check(each)
    idle = {key for key in over if key.startswith("method.options.")}
    if idle := {key for key in idle if all(key.split(".")[2] != each.method.name for each in configs)}:
        raise InputError(f"{min(idle)} belongs to a method that this sweep does not run; add --method")
    grid = [{key: dotted(each.model_dump())[key] for key in over} for each in configs]
    shown = {key: _short_names([settings[key] for settings in grid]) for key in over}

    def words(settings: Mapping[str, Any]) -> str:
        parts = [(key, shown[key][str(value)]) for key, value in settings.items()]
        return ", ".join(text if key == METHOD else f"{key.rpartition('.')[2]}={text}" for key, text in parts)

    paired = OURS in over.get(METHOD, ())
    made = [
        Point(
            words(settings),
            settings,
            words(settings | {METHOD: OURS} if paired else grid[0]),
            re.sub(r"[^\w.+-]+", "-", words(settings)).strip("-"),
            seeded(each, seeds),
        )
        for settings, each in zip(grid, configs, strict=True)
    ]
    if len({point.label for point in made}) < len(made):
        raise InputError(f"a value of {' or '.join(over)} is listed twice, or two differ only in punctuation")
    return made


def _check(over: Mapping[str, Sequence[Any]], seeds: int) -> None:
    if not over:
        raise InputError("nothing to vary: give --over section.key=v1,v2, or a recipe with a [sweep] table")
    for key, values in over.items():
        if key == "seed":
            raise InputError("give seeds with --seeds, and vary another option with --over")
        if not isinstance(values, list) or not values or any(isinstance(each, Mapping) for each in values):
            raise InputError(f"{key} needs a list of values to try, not {values!r}")
    if (runs := math.prod(map(len, over.values())) * seeds) > MAX_RUNS:
        raise InputError(f"that is {runs:,} runs, and a sweep takes at most {MAX_RUNS:,}")


def _short_names(values: Sequence[Any]) -> dict[str, str]:
    """A model or a file goes by its last part, where that tells it from the others."""
    short = {str(value): Path(str(value)).name or str(value) for value in values}
    return short if len(set(short.values())) == len(short) else {name: name for name in short}
