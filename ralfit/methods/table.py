"""Every method: what it needs, and its steps. Each step is a cached task, and the last one writes the policy."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from ralfit.config.methods import MethodName

if TYPE_CHECKING:
    from ralfit.methods.job import Job


class Method(NamedTuple):
    ranks: Literal["probed", "shuffled", "uniform"] | None = None  # the LoRA ranks that it needs
    training_set: bool = False  # whether it trains on the recipe's loss, and so needs the reference pass
    first_step: str | None = None  # where it has two, the name of the first one's task
    trains_as: MethodName | None = None  # another method with the same steps, whose results it may share
    learns_to_decline: bool = False  # whether it can train on written answers
    version: int = 1


_LORA = Method("uniform", training_set=True, learns_to_decline=True, version=6)
METHODS: dict[MethodName, Method] = {
    "sh2": Method(),
    "icd": Method("uniform", first_step="weak-model"),
    "iti": Method(version=2),
    "trfr": Method(),
    "truthx": Method(first_step="autoencoder", version=3),
    "red": Method(training_set=True),
    "lofit": Method(training_set=True, first_step="heads"),
    "lora-sft": _LORA,
    "lora-dpo": _LORA,
    "grath": Method("uniform", first_step="first-round", version=2),
    "adalora": Method("uniform", training_set=True),
    "sora": Method("uniform", training_set=True, version=2),
    "ralfit-shuffled": _LORA._replace(ranks="shuffled", trains_as="lora-dpo"),
    "ralfit": _LORA._replace(ranks="probed", trains_as="lora-dpo"),
}


def steps(name: MethodName) -> list[Callable[["Job"], None]]:
    """A function, since these files import torch, which a cached run never needs."""
    from ralfit.methods import adalora, grath, icd, iti, lofit, lora, red, sh2, sora, trfr, truthx

    functions: dict[MethodName, list[Callable[[Job], None]]] = {
        "sh2": [sh2.contrast],
        "icd": [icd.weak_model, icd.contrast],
        "iti": [iti.steer],
        "trfr": [trfr.steer],
        "truthx": [truthx.autoencoder, truthx.steer],
        "red": [red.tune],
        "lofit": [lofit.heads, lofit.tune],
        "lora-sft": [lora.sft],
        "lora-dpo": [lora.dpo],
        "grath": [grath.first_round, grath.second_round],
        "adalora": [adalora.tune],
        "sora": [sora.tune],
    }
    return functions[METHODS[name].trains_as or name]
