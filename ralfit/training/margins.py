"""The decline's margin, and ranks of the adapter that are written, not trained, to move it.

A greedy answer is a decline when the decline's first token beats every other. So one number a question, that token's
lead over its likeliest rival, says whether the model declines.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ralfit.engine.core import Engine
from ralfit.engine.packing import Tokens, Tree

SLOPE_PROMPTS = 16


def margins(engine: Engine, prompts: Sequence[Tokens], token: int) -> np.ndarray:
    """In nats."""
    return np.concatenate(engine.per_tree(_trees(prompts, token), lambda window: _margins(engine, window, token)))


def evenly[T](items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: math.ceil(len(items) / most) or 1]


def directions(engine: Engine, modules: Sequence[str], prompts: Sequence[Tokens], token: int) -> list[Tensor]:
    """For each module, the smallest change to its output at a prompt's last token that raises the margin by a nat."""
    layers = [engine.model.get_submodule(name) for name in modules]
    changes = [torch.zeros(each.out_features, device=each.weight.device, requires_grad=True) for each in layers]
    trees = _trees(evenly(prompts, SLOPE_PROMPTS), token)

    def add(change: Tensor, layer: Any, inputs: Any, output: Tensor) -> Tensor:
        last = (engine.depth(output) == 0)[..., None] if output.dim() == 3 else 1
        return output + (last * change).to(output.dtype)

    def slopes() -> list[Tensor]:
        size = 1 if engine.limits.memory_is_short else 4
        parts = (_margins(engine, trees[at : at + size], token).sum() for at in range(0, len(trees), size))
        found = [torch.autograd.grad(part / len(trees), changes) for part in parts]
        return [torch.stack(each).sum(0) for each in zip(*found, strict=True)]

    engine.model.requires_grad_(False)
    with ExitStack() as hooks:
        for layer, change in zip(layers, changes, strict=True):
            hooks.enter_context(layer.register_forward_hook(partial(add, change)))
        return [slope / slope.square().sum() for slope in engine.within_memory(slopes)]


def reserve_rank(model: Any, module: str) -> None:
    """With both of its factors at zero, the module's last rank gets no gradient and stays free."""
    model.get_submodule(module).lora_A["default"].weight.data[-1] = 0


def write_rank(model: Any, module: str, detector: Tensor, change: Tensor) -> None:
    """Make the reserved rank add `change` to the module's output, times the product of its input and `detector`."""
    layer = model.get_submodule(module)
    layer.lora_A["default"].weight.data[-1] = detector
    layer.lora_B["default"].weight.data[:, -1] = change / layer.scaling["default"]


def _trees(prompts: Sequence[Tokens], token: int) -> list[Tree]:
    return [Tree(prompt, ((token,),)) for prompt in prompts]


def _margins(engine: Engine, trees: Sequence[Tree], token: int) -> Tensor:
    column = torch.tensor([token])
    return torch.cat(
        [
            chunk[:, token] - chunk.index_fill(1, column.to(chunk.device), -torch.inf).amax(1)
            for chunk in engine.predict(trees).distributions()
        ]
    )
