"""The parameters that every flow takes, and the configuration that they stand for."""

import os.path  # unlike Path, it answers for names that are too long or start with an unknown ~user
from typing import Annotated, Any

from pydantic import Field

from ralfit.config import Config, build_config, dotted
from ralfit.data.corpus import is_remote
from ralfit.methods.table import METHODS
from ralfit.section import Section


def _list_options(schema: dict[str, Any]) -> None:
    """Gives the run form a field for each number and choice, with its description and bounds but not its default."""
    sections = {name: value for name, value in Config() if isinstance(value, Section)}
    schema["properties"] = {
        key: {"title": key} | {part: value for part, value in field.items() if part not in ("default", "title")}
        for section, values in sections.items()
        for name, field in values.model_json_schema()["properties"].items()
        if (key := f"{section}.{name}") not in SHORTCUTS.values()
        and ("enum" in field or field.get("type") in ("integer", "number"))
    }


# The run form sends every default that it shows, so parameters default to None, which means "as the recipe says".
Model = Annotated[str | None, Field(description="A Hub name, or a folder on the machine that runs the work.")]
Data = Annotated[str | None, Field(description="starter, truthfulqa, a Hub name, a file or a folder of folds.")]
RecipeName = Annotated[str, Field(description="default, paper or a TOML file. It decides every field left empty.")]
MethodName = Annotated[str | None, Field(description=f"What to train: {', '.join(METHODS)}.")]
Folds = Annotated[
    Annotated[int, Field(ge=1, le=100)] | None,
    Field(description="1 to 100. 1 is one split; more test every question once."),
]
Limit = Annotated[Annotated[int, Field(ge=1)] | None, Field(description="Use a seeded sample of this many questions.")]
Seed = Annotated[
    Annotated[int, Field(ge=0, lt=2**31)] | None,
    Field(description="Seeds the sample, the splits, the probes and training."),
]
Options = Annotated[
    Annotated[dict[str, Any], Field(json_schema_extra=_list_options)] | None,
    Field(description='Any other options, such as {"train.epochs": 1}. Those with no field here go in the JSON tab.'),
]
Rerun = Annotated[
    list[str] | None, Field(description="Tasks to compute again though they are stored, such as train-fold0.")
]

SHORTCUTS = {
    "model": "model.name",
    "data": "data.source",
    "method": "method.name",
    "folds": "data.folds",
    "limit": "data.limit",
    "seed": "seed",
}
_PATHS = ("model.name", "data.source", "train.anchor_data", "eval.ordinary", "eval.benchmark_data")


def resolve(recipe: str, options: dict[str, Any] | None, **shortcuts: Any) -> Config:
    """The recipe, then the flat parameters, then the options. Paths become absolute, so a rerun works from anywhere."""
    given = {SHORTCUTS[name]: value for name, value in shortcuts.items() if value not in (None, "")}
    config = build_config(recipe, given | dotted(options or {}))
    values = dotted(config.model_dump())
    judges = ["eval.judge.truth", "eval.judge.info"] * (config.eval.judge.kind == "model")
    own_data = [key for key in values if key.startswith("method.options.") and key.endswith(".data")]
    names = {key: str(values[key]) for key in (*_PATHS, *judges, *own_data) if values[key] not in (None, "starter")}
    local = {key: name for key, name in names.items() if key in ("model.name", *judges) or not is_remote(name)}
    paths = {key: os.path.abspath(os.path.expanduser(name)) for key, name in local.items()}  # noqa: PTH100, PTH111
    return config.changed({key: path for key, path in paths.items() if os.path.exists(path)})  # noqa: PTH110
