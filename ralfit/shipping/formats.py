"""The export formats. Each writes to a folder from a base model and a trained adapter."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from peft.tuners.lora import LoraLayer

from ralfit.edits.lora import WEIGHTS, attached, loaded, save_adapter


def write_peft(model: Any, adapter: Path, out: Path) -> None:
    for name in (WEIGHTS, "adapter_config.json"):
        shutil.copyfile(adapter / name, out / name)


def write_portable(model: Any, adapter: Path, out: Path) -> None:
    """One rank R everywhere, each scale folded into B, and r = alpha = R.

    Servers compute the scale in three ways (from the patterns, from r, from the tensors' rank). Here all give 1.
    """
    with loaded(model, adapter) as trained:
        source = trained.peft_config["default"]
        factors = {
            name: (layer.lora_A["default"].weight, layer.lora_B["default"].weight * layer.scaling["default"])
            for name, layer in _layers(model).items()
        }
    largest = max(len(down) for down, _ in factors.values())
    rank = max(8, 1 << (largest - 1).bit_length())  # vLLM's limit must be such a power of two
    config = LoraConfig(
        task_type=source.task_type,
        target_modules=sorted({name.rpartition(".")[2] for name in factors}),
        r=rank,
        lora_alpha=rank,
        fan_in_fan_out=source.fan_in_fan_out,
    )
    with attached(model, config, seed=0) as uniform, torch.no_grad():
        for name, layer in _layers(model).items():
            down, up = layer.lora_A["default"].weight.zero_(), layer.lora_B["default"].weight.zero_()
            if name in factors:
                used = len(factors[name][0])
                down[:used], up[:, :used] = factors[name]
        save_adapter(uniform, out)


def write_merged(model: Any, adapter: Path, out: Path) -> None:
    """Each sum is taken in float32 and rounded once. It changes the weights of `model`."""
    with loaded(model, adapter), torch.no_grad():
        for layer in _layers(model).values():
            weight = layer.get_base_layer().weight
            weight.copy_(weight.float() + layer.get_delta_weight("default").float())
    model.save_pretrained(out)


def _layers(model: Any) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if isinstance(module, LoraLayer)}


FORMATS: dict[str, Callable[[Any, Path, Path], None]] = {
    "peft": write_peft,
    "portable": write_portable,
    "merged": write_merged,
}
