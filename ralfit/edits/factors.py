"""A saved LoRA as plain matrices."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor

from ralfit.edits.lora import loaded

FRESH_NORM = 3**-0.5  # of a row of a new LoRA's first factor


class Factors(NamedTuple):
    """The update to one weight is `up @ down`."""

    down: Tensor  # [rank, inputs]
    up: Tensor  # [outputs, rank]


def lora_layers(model: Any) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if isinstance(module, LoraLayer)}


@torch.no_grad()
def read_factors(model: Any, adapter: Path) -> dict[str, Factors]:
    """By module name, with each scale folded into `up`, and without the ranks that are only padding."""
    with loaded(model, adapter):
        layers = lora_layers(model)
    factors = {}
    for name, layer in layers.items():
        down, up = (side["default"].weight.float().cpu() for side in (layer.lora_A, layer.lora_B))
        if (used := down.any(1)).any():
            factors[name] = Factors(down[used], up[:, used] * layer.scaling["default"])
    return factors


@torch.no_grad()
def start_from(model: Any, factors: Mapping[str, Factors]) -> None:
    """Gives the first ranks of the model's new LoRA the same update as `factors`."""
    for name, (down, up) in factors.items():
        layer = model.get_submodule(name)
        # Adam's steps have one size. They would wipe out a row as short as that of the balance, whose column is long.
        stretch = (FRESH_NORM / down.norm(dim=1)).clamp(min=1)
        layer.lora_A["default"].weight[: len(down)] = down * stretch[:, None]
        layer.lora_B["default"].weight[:, : len(down)] = up / stretch / layer.scaling["default"]
