"""The parameters that every flow takes, and the configuration that they stand for."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ralfit.config import Config, build_config, dotted
from ralfit.data.corpus import is_remote
from ralfit.methods.table import METHODS

# Prefect's run form sends every default it is shown. So each of these defaults to None, which means "as the recipe says".
Model = Annotated[str | None, Field(description="A Hub name, or a folder on the machine that runs the work.")]
Data = Annotated[str | None, Field(description="starter, truthfulqa, a Hub name, a file or a folder of folds.")]
RecipeName = Annotated[str, Field(description="default, paper or a TOML file. It decides every field left empty.")]
MethodName = Annotated[str | None, Field(description=f"What to train: {', '.join(METHODS)}.")]
Folds = Annotated[int | None, Field(ge=1, le=20, description="1 is one split; more test every question once.")]
Limit = Annotated[int | None, Field(ge=1, description="Use a seeded sample of this many questions.")]
Seed = Annotated[int | None, Field(ge=0, lt=2**31, description="Seeds the sample, splits, probes and training.")]
Options = Annotated[dict[str, Any] | None, Field(description='Any other option, such as {"train.epochs": 1}.')]
Rerun = Annotated[
    list[str] | None, Field(description='Tasks to compute again though they are stored, such as ["train-fold0"].')
]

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
