"""Products with a frozen matrix and its LoRA, forwards and backwards, without autograd."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from ralfit import process
from ralfit.engine.packing import ALIGN


class Matrix:
    """oneDNN reorders a matrix for every product, which takes a third of a small one. `reordered` keeps that copy."""

    def __init__(self, weight: Tensor, bias: Tensor | None, reordered: bool) -> None:
        self.weight, self.bias, self.reordered, self.address = weight, bias, reordered, weight.data_ptr()

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self.weight, self.bias, self.reordered)  # a reordered tensor cannot be copied

    @property
    def frozen(self) -> bool:
        return not self.weight.requires_grad and self.weight.data_ptr() == self.address

    @cached_property
    def _copy(self) -> Tensor:
        return process.reordered(self.weight)

    def times(self, inputs: Tensor, plus: Tensor | None = None) -> Tensor:
        if self.reordered:
            return process.reordered_linear(inputs, self._copy, self.bias, plus)
        if plus is None:
            return linear(inputs, self.weight, self.bias)
        return torch.addmm(plus if self.bias is None else plus + self.bias, inputs, self.weight.T)


class LowRank(NamedTuple):
    down: Tensor
    up: Tensor
    scale: float

    @classmethod
    def of(cls, layer: Any) -> "LowRank | None":
        """None unless the layer is a plain LoRA that is switched on, with no hook on its factors."""
        if type(layer) is not lora.Linear or layer.lora_variant or layer.disable_adapters or layer.merged:
            return None
        name, *others = layer.active_adapters
        down, up = layer.lora_A[name], layer.lora_B[name]
        if others or up.bias is not None or process.has_hooks(down) or process.has_hooks(up):
            return None
        return cls(down.weight, up.weight, layer.scaling[name])

    def as_type(self, dtype: torch.dtype) -> "LowRank":
        """A CPU builds kernels for every new shape, so there the many ranks of one adapter are padded to a few."""
        down, up = self.down.to(dtype), self.up.to(dtype)
        if down.is_cpu and (extra := -len(down) % ALIGN):
            down, up = pad(down, (0, 0, 0, extra)), pad(up, (0, extra))
        return LowRank(down, up, self.scale)


class Projection:
    """One use of a matrix in one pass. After `backward`, `gradients` has those of `trained`."""

    def __init__(self, matrix: Matrix, adapter: LowRank | None) -> None:
        self.matrix, self.adapter = matrix, adapter
        self.trained: tuple[Tensor, ...] = adapter[:2] if adapter else ()
        self.gradients: tuple[Tensor, ...] = ()

    def forward(self, inputs: Tensor, plus: Tensor | None = None) -> Tensor:
        if not self.adapter:
            return self.matrix.times(inputs, plus)
        self.adapter = down, up, scale = self.adapter.as_type(inputs.dtype)
        self.narrow = linear(inputs, down).mul_(scale)
        # The update comes first: added to a large sum that is already rounded, a small one would be lost.
        outputs = self.matrix.times(inputs, linear(self.narrow, up))
        return outputs if plus is None else outputs.add_(plus)

    def backward(self, inputs: Tensor, gradient: Tensor, plus: Tensor | None = None) -> Tensor:
        result = gradient @ self.matrix.weight if plus is None else plus.addmm_(gradient, self.matrix.weight)
        if self.adapter:
            (down, up, scale), rank = self.adapter, len(self.trained[0])
            narrow = (gradient @ up).mul_(scale)
            result.addmm_(narrow, down)
            self.gradients = (narrow.T @ inputs)[:rank], (self.narrow.T @ gradient)[:rank].T
        return result


def projection(module: Any, matrix: Matrix) -> Projection | None:
    """None where something else is at work in the module: a hook, dropout or another kind of adapter."""
    if process.has_hooks(module) or not matrix.frozen:
        return None
    if type(module) is nn.Linear:
        return Projection(matrix, None)
    adapter = LowRank.of(module)
    if not adapter or process.has_hooks(module.base_layer) or any(x.training for x in module.lora_dropout.values()):
        return None
    return Projection(matrix, adapter)
