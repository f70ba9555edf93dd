"""Replays training passes as CUDA graphs: at small batch sizes a GPU step is bound by kernel launches."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ralfit.engine.head import Head

BUCKET = 64  # widths are rounded up to this, so that few shapes occur
MAX_GRAPHS = 6  # each holds a pass's activations; rarer shapes run eagerly


class _Body(nn.Module):
    """The model up to its output layer, as a function of tensors alone."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.model, self.head = head.model, head

    def forward(self, tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        with self.head.skipped() as final:
            self.model(input_ids=tokens, position_ids=positions, attention_mask=mask, use_cache=False)
        return final[0]


def _capture(body: nn.Module, sample: tuple[Tensor, ...]) -> Any:
    return torch.cuda.make_graphed_callables(body, sample, allow_unused_input=True)


class Graphs:
    """Valid for one set of trainable parameters. Call `release` after each backward pass."""

    def __init__(self, head: Head, capture: Callable[[nn.Module, tuple[Tensor, ...]], Any] = _capture) -> None:
        self.head, self.capture = head, capture
        self._graphs: dict[tuple[int, int, int], Any] = {}
        self._in_use = Counter[tuple[int, int]]()

    def final_states(self, inputs: Mapping[str, Any]) -> Tensor | None:
        """None where the pass cannot be replayed: it has a cache, no 4D mask or no gradients, or its shape is rare."""
        mask = inputs["attention_mask"]
        if inputs.get("use_cache", True) or mask.dim() != 4 or not torch.is_grad_enabled():
            return None
        rows, width = inputs["input_ids"].shape
        extra = -width % BUCKET
        # A graph's buffers hold one pass until its backward, so a second pass of that shape needs a second graph.
        key = (rows, width + extra, self._in_use[rows, width + extra])
        if key not in self._graphs and len(self._graphs) == MAX_GRAPHS:
            return None
        mask = pad(mask, (0, extra, 0, extra), value=torch.finfo(mask.dtype).min)
        mask.diagonal(dim1=2, dim2=3).zero_()
        padded = (pad(inputs["input_ids"], (0, extra)), pad(inputs["position_ids"], (0, extra)), mask)
        if key not in self._graphs:
            self._graphs[key] = self.capture(_Body(self.head), padded)
        self._in_use[key[:2]] += 1
        return self._graphs[key](*padded)[:, :width]

    def release(self) -> None:
        self._in_use.clear()
