"""Every method, a line each. This imports nothing heavy, so a cached run never loads torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ralfit.config import methods as own

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Method:
    """A chain of steps, each a cached task. The last one writes the policy."""

    steps: tuple[str, ...]  # "file.function" under ralfit.methods
    options: type | None = None
    ranks: Literal["probed", "shuffled", "uniform"] | None = None  # the LoRA rank plan that it needs
    training_set: bool = False  # whether it trains on the recipe's training_set, and so needs the reference pass
    version: int = 1


METHODS = {  # in the order of the paper's Table 1
    "sh2": Method(("sh2.contrast",), own.Sh2),
    "icd": Method(("icd.weak_model", "icd.contrast"), own.Icd, ranks="uniform"),
    "iti": Method(("iti.steer",), own.Iti),
    "trfr": Method(("trfr.steer",), own.Trfr),
    "truthx": Method(("truthx.autoencoder", "truthx.steer"), own.Truthx, version=2),
    "red": Method(("red.tune",), own.Red, training_set=True),
    "lofit": Method(("lofit.heads", "lofit.tune"), own.Lofit, training_set=True),
    "lora-sft": Method(("lora.sft",), ranks="uniform", training_set=True),
    "lora-dpo": Method(("lora.dpo",), ranks="uniform", training_set=True),
    "grath": Method(("grath.first_round", "grath.second_round"), own.Grath, ranks="uniform"),
    "adalora": Method(("adalora.tune",), own.Adalora, ranks="uniform", training_set=True),
    "sora": Method(("sora.tune",), own.Sora, ranks="uniform", training_set=True),
    "ralfit-shuffled": Method(("lora.dpo",), ranks="shuffled", training_set=True),
    "ralfit": Method(("lora.dpo",), ranks="probed", training_set=True),
}
