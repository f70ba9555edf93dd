"""In a bfloat16 model a LoRA's products are in bfloat16 too, as under TRL. Its weights stay in float32."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from ralfit.engine.matrices import LowRank


def mix_precision(model: Any) -> None:
    for layer in model.modules():
        if LowRank.of(layer) and layer.weight.dtype == torch.bfloat16:
            layer.forward = partial(_forward, layer, layer.forward)


def _forward(layer: Any, stock: Any, inputs: Tensor) -> Tensor:
    """PEFT's, with the scale and the sum done by the second product."""
    if not (adapter := LowRank.of(layer)):
        return stock(inputs)
    (dropout,), (down, up, scale) = layer.lora_dropout.values(), adapter.as_type(torch.bfloat16)
    outputs, narrow = layer.base_layer(inputs), linear(dropout(inputs.bfloat16()).flatten(0, -2), down)
    return outputs.flatten(0, -2).addmm(narrow, up.T, alpha=scale).view(outputs.shape)
