"""A LoRA with a gate on each rank, B diag(g) A: the form that AdaLoRA and SoRA prune."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ralfit.errors import RalfitError
from ralfit.methods.job import Job


@dataclass
class GatedLora:
    names: list[str]
    down: list[Tensor]  # A: [rank, inputs]
    up: list[Tensor]  # B: [outputs, rank]
    gates: Tensor  # all modules', end to end

    @property
    def parameters(self) -> list[Tensor]:
        return [self.gates, *self.down, *self.up]

    def gates_by_module(self) -> tuple[Tensor, ...]:
        return self.gates.split([len(each) for each in self.down])


@contextmanager
def gated_lora(job: Job, ranks: Mapping[str, int]) -> Iterator[GatedLora]:
    """The gates start at zero."""
    model = job.lm.engine.model
    with job.new_lora(ranks):
        layers = [model.get_submodule(name) for name in ranks]
        gates = torch.zeros(sum(ranks.values()), device=job.lm.engine.device, requires_grad=True)
        start = 0
        for layer, rank in zip(layers, ranks.values(), strict=True):
            layer.lora_A["default"].register_forward_hook(partial(_gate, gates, slice(start, start + rank)))
            start += rank
        down, up = ([getattr(layer, side)["default"].weight for layer in layers] for side in ("lora_A", "lora_B"))
        yield GatedLora(list(ranks), down, up, gates)


@torch.no_grad()
def save_pruned(job: Job, lora: GatedLora) -> None:
    """Write the plain LoRA that computes the same: closed ranks are dropped, and open gates folded into B."""
    model = job.lm.engine.model
    gates = lora.gates_by_module()
    ranks = {name: int(each.count_nonzero()) for name, each in zip(lora.names, gates, strict=True)}
    if not any(ranks.values()):
        raise RalfitError(f"{job.config.method.name} closed every gate, so nothing is left of the adapter")
    with job.new_lora(ranks) as adapter:
        for name, down, up, gate in zip(lora.names, lora.down, lora.up, gates, strict=True):
            if ranks[name]:
                layer, kept = model.get_submodule(name), (gate != 0).to(down.device)
                layer.lora_A["default"].weight.copy_(down[kept])
                layer.lora_B["default"].weight.copy_((up * gate.to(up.device))[:, kept])
        job.save_lora(adapter)


def _gate(gates: Tensor, own: slice, module: Any, inputs: Any, output: Tensor) -> Tensor:
    return output * gates[own].to(output)
