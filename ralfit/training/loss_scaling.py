"""Small gradients vanish in float16, so the loss is multiplied before the backward pass and they are divided after."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

SCALES = (1024.0, 32.0, 1.0)  # each step starts from the largest, so a resumed run needs no state


def scaled_backward(backward: Callable[[float], float], parameters: Sequence[Tensor], dtype: torch.dtype) -> float:
    """`backward(scale)` sets the gradients of its loss times `scale`, and returns the loss. Overflow repeats it."""
    if dtype != torch.float16:
        return backward(1.0)
    for scale in SCALES:
        loss = backward(scale)
        gradients = [parameter.grad.div_(scale) for parameter in parameters if parameter.grad is not None]
        if torch.nn.utils.get_total_norm(gradients).isfinite():
            break
    return loss
