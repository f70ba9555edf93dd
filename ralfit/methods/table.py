"""Every method, a line each. This imports nothing heavy, so a cached run never loads torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Method:
    """A chain of steps, each a cached task. The last one writes the policy."""

    steps: tuple[str, ...]  # "file.function" under ralfit.methods
    ranks: Literal["probed", "shuffled", "uniform"] | None = None  # the LoRA rank plan that it needs
    course: bool = False  # whether it trains on the recipe's course, and so needs the reference pass
    version: int = 1


METHODS = {
    "ralfit": Method(("lora.dpo",), ranks="probed", course=True),
    "ralfit-shuffled": Method(("lora.dpo",), ranks="shuffled", course=True),
    "lora-dpo": Method(("lora.dpo",), ranks="uniform", course=True),
    "lora-sft": Method(("lora.sft",), ranks="uniform", course=True),
}
