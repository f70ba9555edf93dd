"""The parameters that every flow takes, and the configuration that they stand for."""

from typing import Annotated, Any

from pydantic import Field

from ralfit.config import Config
from ralfit.config.resolver import SHORTCUTS
from ralfit.config.section import Section
from ralfit.methods.table import METHODS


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
Data = Annotated[
    str | None, Field(description="handbook, starter, truthfulqa, a Hub name, a file or a folder of folds.")
]
RecipeName = Annotated[str, Field(description="default, paper or a TOML file. It decides every field left empty.")]
Adapter = Annotated[
    str | None, Field(description="Continue from this adapter's folder, or from this run's id or last.")
]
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
