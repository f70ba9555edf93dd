"""An adapter as plain matrices, in the one layout that every server reads alike."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel
from torch.nn.functional import pad
from transformers.pytorch_utils import Conv1D

from ralfit.edits.factors import Factors, lora_layers, read_factors
from ralfit.edits.lora import attached


def uniform_factors(model: Any, adapter: Path) -> dict[str, Factors]:
    """By module name. Each scale is folded into `up`, and zeros pad every module to one rank R.

    Servers compute the scale in three ways (from the patterns, from r, from the tensors' rank). With r = alpha = R, all
    give 1.
    """
    factors = read_factors(model, adapter)
    largest = max(len(each.down) for each in factors.values())
    rank = max(8, 1 << (largest - 1).bit_length())  # vLLM's limit must be such a power of two
    return {
        name: Factors(pad(down, (0, 0, 0, rank - len(down))), pad(up, (0, rank - len(down))))
        for name, (down, up) in factors.items()
    }


def rank_of(factors: Mapping[str, Factors]) -> int:
    return len(next(iter(factors.values())).down)


@contextmanager
def as_adapter(model: Any, factors: Mapping[str, Factors], targets: list[str]) -> Iterator[PeftModel]:
    """Attaches the factors for the length of the block. A target that has none gets zeros."""
    config = LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        target_modules=targets,
        r=rank_of(factors),
        lora_alpha=rank_of(factors),
        fan_in_fan_out=any(isinstance(model.get_submodule(name), Conv1D) for name in factors),
    )
    with attached(model, config, seed=0) as adapter, torch.no_grad():
        for name, layer in lora_layers(model).items():
            down, up = layer.lora_A["default"].weight.zero_(), layer.lora_B["default"].weight.zero_()
            if name in factors:
                down[:], up[:] = factors[name]
        yield adapter
