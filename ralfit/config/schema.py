"""The one schema behind the CLI, TOML recipes and Prefect's run form. Its defaults are the `default` recipe."""

import difflib
from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from ralfit.config.data import DataConfig
from ralfit.config.evaluation import EvalConfig
from ralfit.config.methods import MethodConfig
from ralfit.config.model import ModelConfig, RuntimeConfig
from ralfit.config.section import Section
from ralfit.config.studies import DiffusionConfig, StudyConfig
from ralfit.config.training import AllocateConfig, ProbeConfig, TrainConfig
from ralfit.errors import InputError

MAX_DEPTH = 8  # no option lies deeper


class Config(Section):
    seed: int = Field(default=42, ge=0, lt=2**31)
    """Seeds the sample, the splits, the probes and training."""
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    method: MethodConfig = MethodConfig()
    probe: ProbeConfig = ProbeConfig()
    allocate: AllocateConfig = AllocateConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    study: StudyConfig = StudyConfig()
    diffusion: DiffusionConfig = DiffusionConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    def changed(self, overrides: Mapping[str, object]) -> "Config":
        """A copy with options replaced. Keys may be dotted, nested or both."""
        values = self.model_dump()
        for key, value in dotted(overrides).items():
            *sections, leaf = key.split(".", MAX_DEPTH)
            place = values
            for section in sections:
                if place.get(section) is None:
                    place[section] = {}
                place = place[section]
                if not isinstance(place, dict):
                    raise InputError(f"unknown option {key}: {section} has no options below it")
            place[leaf] = value
        try:
            return Config.model_validate(values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    def for_judge(self, aspect: str) -> "Config":
        """The configuration that loads a judge in the model's place."""
        return self.changed({"model.name": self.eval.judge.model_for(aspect), "model.revision": None})


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = dotted(Config().model_dump())
        close = difflib.get_close_matches(key, [*known, *(name.rpartition(".")[0] for name in known)], n=1)
        return f"unknown option {key}" + (f"; did you mean {close[0]}?" if close else "")
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    return f"{key}: {problem['msg']}, not {problem['input']!r}"
