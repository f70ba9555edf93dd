"""AdaLoRA (Zhang et al.): train an SVD-shaped update of a higher rank, and prune it to the budget by importance."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ralfit.config.methods import Adalora
from ralfit.methods.gated import GatedLora, gated_lora, save_pruned
from ralfit.methods.job import Job
from ralfit.training.trainer import Trainable

SMOOTHING = 0.85
PRUNING_FROM, PRUNING_UNTIL = 1 / 6, 1 / 2  # shares of the run, as in the published 500 and 1,500 of 3,000 steps


def tune(job: Job) -> None:
    job = job.with_training()
    selector = job.selector()
    with pruning(job) as pruner:
        job.fit(pruner, selector)
    save_pruned(job, pruner.lora)


@contextmanager
def pruning(job: Job) -> Iterator["Pruner"]:
    options = job.config.method.options.adalora
    with gated_lora(job, {name: math.ceil(options.surplus * rank) for name, rank in job.ranks.items()}) as lora:
        for matrix in lora.down + lora.up:
            torch.nn.init.normal_(matrix, std=0.02)
        yield Pruner(lora, sum(job.ranks.values()), options)


class Pruner(Trainable):
    def __init__(self, lora: GatedLora, budget: int, options: Adalora) -> None:
        super().__init__(lora.parameters)
        self.lora, self.budget, self.options = lora, budget, options

    def penalty(self) -> Tensor:
        """The mean Frobenius distance of A A' and B' B from the identity."""
        grams = [each @ each.T for each in self.lora.down] + [each.T @ each for each in self.lora.up]
        distances = [(gram - torch.eye(len(gram), device=gram.device)).norm().cpu() for gram in grams]
        return self.options.orthogonality * torch.stack(distances).mean()

    @torch.no_grad()
    def after_step(self, step: int, total: int) -> None:
        first, last = int(PRUNING_FROM * total), int(PRUNING_UNTIL * total)
        gates = self.lora.gates
        if step <= last:
            importance = self._importance()
            if step < last and (step <= first or (step - first) % self.options.interval):
                return  # pruned ranks may grow back
            left = 0 if step == last else (1 - (step - first) / (last - first)) ** 3
            kept = self.budget + int((len(gates) - self.budget) * left)
            self.state["pruned"] = importance.argsort(descending=True, stable=True)[kept:].clone()
        gates[self.state["pruned"]] = 0

    def may_stop(self, step: int, total: int) -> bool:
        return step > int(PRUNING_UNTIL * total)

    def _importance(self) -> Tensor:
        """Per rank: that of its gate, plus the means over its row of A and its column of B."""
        scores = []
        for number, weight in enumerate(self.parameters):
            now = torch.zeros_like(weight) if weight.grad is None else (weight * weight.grad).abs()
            mean, spread = (self.state.get(f"{each}{number}", 0 * now).to(now) for each in ("mean", "spread"))
            self.state[f"mean{number}"] = mean = now.lerp(mean, SMOOTHING)
            self.state[f"spread{number}"] = spread = (now - mean).abs().lerp(spread, SMOOTHING)
            scores.append((mean * spread).to(self.lora.gates.device))
        down, up = scores[1 : 1 + len(self.lora.down)], scores[1 + len(self.lora.down) :]
        return scores[0] + torch.cat([rows.mean(1) + columns.mean(0) for rows, columns in zip(down, up, strict=True)])
