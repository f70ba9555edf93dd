"""The parameters that every flow takes, and the configuration that they stand for."""

from pathlib import Path
from typing import Any

from ralfit.config import Config, build_config, dotted
from ralfit.data.corpus import is_remote

SHORTCUTS = {
    "model": "model.name",
    "data": "data.source",
    "method": "method.name",
    "folds": "data.folds",
    "limit": "data.limit",
    "seed": "seed",
}
_PATHS = ("model.name", "data.source", "train.anchor_data", "eval.ordinary")


def resolve(recipe: str, options: dict[str, Any] | None, **shortcuts: Any) -> Config:
    """The recipe, then the flat parameters, then the options. Paths become absolute, so a rerun works from anywhere."""
    given = {SHORTCUTS[name]: value for name, value in shortcuts.items() if value is not None}
    config = build_config(recipe, given | dotted(options or {}))
    values = dotted(config.model_dump())
    names = {key: values[key] for key in _PATHS if values[key] not in (None, "starter")}
    local = {key: Path(name).expanduser() for key, name in names.items() if key == "model.name" or not is_remote(name)}
    return config.changed({key: str(path.absolute()) for key, path in local.items() if path.exists()})
