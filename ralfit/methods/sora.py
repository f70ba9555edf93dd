"""Sparse LoRA (Ding et al.): a gate on each rank, which a soft threshold closes unless the loss holds it open."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from ralfit.config.methods import Sora
from ralfit.methods.gated import GatedLora, gated_lora, save_pruned
from ralfit.methods.job import Job
from ralfit.training.trainer import Trainable

RATE_OVER_THRESHOLD = 8e-4 / 3e-4  # the gates' learning rate and threshold, as published
PRUNING_UNTIL = 2 / 3  # of the run


def tune(job: Job) -> None:
    job = job.with_training()
    options, selector = job.config.method.options.sora, job.selector()
    with gated_lora(job, {name: math.ceil(options.surplus * rank) for name, rank in job.ranks.items()}) as lora:
        # The published gates are drawn at random. In a few hundred steps that draw would decide which ones close.
        torch.nn.init.ones_(lora.gates)
        rate = job.config.train.peak_rate(job.lm.engine.width)
        job.fit(Shrinker(lora, sum(job.ranks.values()), options, rate), selector)
    save_pruned(job, lora)


class Shrinker(Trainable):
    """The published threshold closes next to no gate in a few hundred steps, so it is scaled to the run's length."""

    def __init__(self, lora: GatedLora, budget: int, options: Sora, learning_rate: float) -> None:
        super().__init__(lora.parameters, {"gates": lora.gates.detach().clone()})
        self.gates, self.budget, self.options, self.learning_rate = lora.gates, budget, options, learning_rate

    def penalty(self) -> Tensor:
        return self.options.sparsity * self.gates.abs().mean()

    @torch.no_grad()
    def after_step(self, step: int, total: int) -> None:
        threshold, before = self.options.shrink / total, self.state["gates"].to(self.gates.device)
        # Stretching the optimiser's step gives the gates a learning rate of their own.
        gates = before.lerp(self.gates, RATE_OVER_THRESHOLD * threshold / self.learning_rate) * (before != 0)
        if before.count_nonzero() > self.budget:
            shrunk = softshrink(gates, threshold)
            if shrunk.count_nonzero() > self.budget and not self.may_stop(step + 1, total):
                gates = shrunk
            else:
                gates[gates.abs().argsort(descending=True, stable=True)[self.budget :]] = 0
        self.state["gates"] = gates
        self.gates.copy_(gates)

    def may_stop(self, step: int, total: int) -> bool:
        return step > PRUNING_UNTIL * total
