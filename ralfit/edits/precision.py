"""In a bfloat16 model a LoRA's products are in bfloat16 too, as under TRL. Its weights stay in float32."""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ralfit.engine.packing import ALIGN


def mix_precision(model: Any) -> None:
    for layer in model.modules():
        plain = type(layer) is Linear and not layer.lora_variant and not any(layer.lora_bias.values())
        if plain and layer.weight.dtype == torch.bfloat16:
            layer.cast_input_dtype_enabled = False
            for factor in (*layer.lora_A.values(), *layer.lora_B.values()):
                factor.forward = partial(_product, factor.weight)


def _product(weight: nn.Parameter, inputs: Tensor) -> Tensor:
    """A CPU builds kernels for every new shape, so there the many ranks of one adapter are padded to a few."""
    inputs, factor = inputs.bfloat16(), weight.bfloat16()
    rows, columns = (-size % ALIGN * weight.is_cpu for size in weight.shape)
    if columns:
        inputs, factor = pad(inputs, (0, columns)), pad(factor, (0, columns))
    return linear(inputs, pad(factor, (0, 0, 0, rows)))[..., :-rows] if rows else linear(inputs, factor)
