"""The loop that trains both of COND P-DIFF's networks. They are small, and run on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ralfit.errors import RalfitError
from ralfit.progress import progress


def fit(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Adam, with a rate that falls linearly to zero."""
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = rate * (1 - step / steps)
        optimizer.zero_grad()
        if not (value := loss()).isfinite():
            raise RalfitError(f"the loss of the {type(network).__name__} is not finite at step {step + 1}")
        value.backward()
        optimizer.step()
        progress(step + 1, steps)
    network.requires_grad_(False)
