"""Every method, a line each. This imports nothing heavy, so a cached run never loads torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Method:
    """A chain of steps, each a cached task. The last one writes the policy."""

    steps: tuple[str, ...]  # "file.function" under ralfit.methods
    ranks: Literal["probed", "shuffled", "uniform"] | None = None  # the LoRA rank plan that it needs
    lessons: Literal["preference", "imitation"] | None = None  # the prepared training set that it needs
    version: int = 1


METHODS = {
    "ralfit": Method(("lora.train_lora",), ranks="probed", lessons="preference"),
    "ralfit-shuffled": Method(("lora.train_lora",), ranks="shuffled", lessons="preference"),
    "lora-dpo": Method(("lora.train_lora",), ranks="uniform", lessons="preference"),
    "lora-sft": Method(("lora.train_lora",), ranks="uniform", lessons="imitation"),
}
