"""The base of every group of options."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class Option(NamedTuple):
    key: str
    value: object
    meaning: str


class Section(BaseModel):
    """Frozen, and strict about names: Prefect would otherwise ignore a misspelt key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def described(self, prefix: str = "") -> Iterator[Option]:
        schema = self.model_json_schema().get("properties", {})
        for name, value in self:
            if isinstance(value, Section):
                yield from value.described(f"{prefix}{name}.")
            else:
                choices = (
                    f" One of {', '.join(f'`{each}`' for each in schema[name]['enum'])}."
                    if "enum" in schema[name]
                    else ""
                )
                yield Option(prefix + name, value, (schema[name].get("description", "") + choices).strip())
