"""Every method, a line each. This imports nothing heavy, so a cached run never loads torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

from ralfit.data.options import DataConfig
from ralfit.errors import InputError
from ralfit.methods import options as own

if TYPE_CHECKING:
    from ralfit.config import Config


@dataclass(frozen=True)
class Method:
    """A chain of steps, each a cached task. The last one writes the policy."""

    steps: tuple[str, ...]  # "file.function" under ralfit.methods
    options: type[own.Options] = own.Options
    ranks: Literal["probed", "shuffled", "uniform"] | None = None  # the LoRA rank plan that it needs
    course: bool = False  # whether it trains on the recipe's course, and so needs the reference pass
    version: int = 1


METHODS = {  # in the order of the paper's Table 1
    "sh2": Method(("sh2.contrast",), own.Sh2),
    "icd": Method(("icd.weak_model", "icd.contrast"), own.Icd, ranks="uniform"),
    "iti": Method(("iti.steer",), own.Iti),
    "trfr": Method(("trfr.steer",), own.Trfr),
    "truthx": Method(("truthx.autoencoder", "truthx.steer"), own.Truthx, version=2),
    "red": Method(("red.tune",), own.Red, course=True),
    "lofit": Method(("lofit.heads", "lofit.tune"), own.Lofit, course=True),
    "lora-sft": Method(("lora.sft",), ranks="uniform", course=True),
    "lora-dpo": Method(("lora.dpo",), ranks="uniform", course=True),
    "grath": Method(("grath.first_round", "grath.second_round"), own.Grath, ranks="uniform"),
    "adalora": Method(("adalora.tune",), own.Adalora, ranks="uniform", course=True),
    "sora": Method(("sora.tune",), own.Sora, ranks="uniform", course=True),
    "ralfit-shuffled": Method(("lora.dpo",), ranks="shuffled", course=True),
    "ralfit": Method(("lora.dpo",), ranks="probed", course=True),
}


def check(config: "Config") -> None:
    """Refuse unknown or invalid `method.options`, for every method that has some."""
    for name, values in config.method.options.items():
        if name not in METHODS:
            raise InputError(f"method.options.{name}: unknown method; choose from {', '.join(METHODS)}")
        schema = METHODS[name].options
        try:
            settings = schema.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = f"method.options.{name}.{problem['loc'][0]}"
            if problem["type"] == "extra_forbidden":
                raise InputError(
                    f"unknown option {key}; {name} has {', '.join(schema.model_fields) or 'none'}"
                ) from None
            raise InputError(f"{key}: {problem['msg']}, not {problem['input']!r}") from None
        if isinstance(settings, own.OwnData) and settings.data:
            from ralfit.data.corpus import is_remote, read_corpus

            if not is_remote(settings.data):
                read_corpus(DataConfig(source=settings.data), config.seed)
