"""The one way from a recipe, flags and options to a configuration."""

import os.path  # unlike Path, it answers for names that are too long or start with an unknown ~user
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ralfit.config.schema import Config, dotted
from ralfit.errors import InputError

RECIPES = Path(__file__).parent / "recipes"
SHORTCUTS = {
    "model": "model.name",
    "dtype": "model.dtype",
    "data": "data.source",
    "adapter": "train.adapter",
    "method": "method.name",
    "folds": "data.folds",
    "limit": "data.limit",
    "seed": "seed",
}
NAMED = (None, "handbook", "starter", "truthfulqa")  # never paths, whatever the working folder holds
# The options that may name a file or a folder.
PATHS = (
    "model.name",
    "data.source",
    "train.adapter",
    "train.anchor_data",
    "eval.ordinary",
    "eval.benchmark_data",
    "method.options.icd.data",
    "method.options.grath.data",
)


def resolve(recipe: str = "default", options: Mapping[str, Any] | None = None, **shortcuts: object) -> Config:
    """The defaults, then the recipe, then the shortcuts (flags such as --limit), then the options.

    Paths become absolute, so that a rerun works from any folder.
    """
    values = {key: value for key, value in read_recipe(recipe).items() if not key.startswith("sweep.")}
    values |= {SHORTCUTS[name]: value for name, value in shortcuts.items() if value not in (None, "")}
    values |= dotted(options or {})
    config = Config().changed({key: str(value) if isinstance(value, Path) else value for key, value in values.items()})
    values, judges = dotted(config.model_dump()), ("eval.judge.truth", "eval.judge.info")
    names = {key: values[key] for key in PATHS + judges * config.eval.judge.is_local if values[key] not in NAMED}
    paths = {key: os.path.abspath(os.path.expanduser(name)) for key, name in names.items()}  # noqa: PTH100, PTH111
    return config.changed({key: path for key, path in paths.items() if os.path.exists(path)})  # noqa: PTH110


def read_recipe(recipe: str) -> dict[str, Any]:
    """A packaged recipe or a TOML file, with dotted keys. Its `extends` names a recipe to start from."""
    packaged = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = packaged.get(recipe, Path(os.path.expanduser(recipe)))  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"no recipe {recipe!r}: give a TOML file or one of {', '.join(packaged)}")
    try:
        values = dotted(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a recipe") from None
    base = str(values.pop("extends", "default"))
    if base not in packaged:
        raise InputError(f"{path}: extends must be one of {', '.join(packaged)}")
    return values if base == "default" else read_recipe(base) | values
