"""Sparse LoRA (Ding et al.): gates under an L1 penalty, closed by a soft threshold after every step."""

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from ralfit.config.methods import Sora
from ralfit.methods.gated import GatedLora, gated_lora, save_pruned
from ralfit.methods.job import Job
from ralfit.training.trainer import Trainable

RATE_OVER_THRESHOLD = 8e-4 / 3e-4  # the gates' learning rate and threshold, as published


def tune(job: Job) -> None:
    job = job.with_training()
    selector = job.selector()
    with gated_lora(job, job.ranks) as lora:
        torch.nn.init.normal_(lora.gates)
        job.fit(Shrinker(lora, job.config.method.options.sora, job.config.train.learning_rate), selector)
    save_pruned(job, lora)


class Shrinker(Trainable):
    """The published threshold closes next to no gate in a few hundred steps, so it is scaled to the run's length."""

    def __init__(self, lora: GatedLora, options: Sora, learning_rate: float) -> None:
        super().__init__(lora.parameters, {"gates": lora.gates.detach().clone()})
        self.gates, self.options, self.learning_rate = lora.gates, options, learning_rate

    def penalty(self) -> Tensor:
        return self.options.sparsity * self.gates.abs().mean()

    @torch.no_grad()
    def after_step(self, step: int, total: int) -> None:
        threshold = self.options.shrink / total
        # Stretching the optimiser's step gives the gates a learning rate of their own.
        stepped = self.state["gates"].lerp(self.gates, RATE_OVER_THRESHOLD * threshold / self.learning_rate)
        self.state["gates"] = softshrink(stepped, threshold)
        self.gates.copy_(self.state["gates"])
