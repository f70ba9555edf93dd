"""Localized Fine-Tuning (Yin, Ye and Durrett): learned scales choose heads, then only those heads' biases train."""

import json
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ralfit.edits import affine
from ralfit.edits.affine import Affine, save_affine
from ralfit.edits.hooks import changed
from ralfit.edits.policy import save_policy
from ralfit.engine.core import Tap
from ralfit.methods.job import Job
from ralfit.methods.places import Heads, best_share
from ralfit.training.trainer import Trainable

NORMS = "scale_norms.json"


@dataclass
class SparseScales(Trainable):
    l1: float = 0.0

    def penalty(self) -> Tensor:
        return self.l1 * torch.cat(self.parameters).abs().sum()


def heads(job: Job) -> None:
    """Train a scale in every head under an L1 penalty, and write each one's length."""
    options, engine = job.config.method.options.lofit, job.lm.engine
    job = job.with_training(epochs=options.selection_epochs, learning_rate=options.selection_learning_rate)
    layout = Heads.of(engine)
    scales = [
        row.clone().requires_grad_() for row in _near_zero(job, len(layout.taps), layout.per_module * layout.size)
    ]
    with changed(engine, {tap: Affine(scale=scale) for tap, scale in zip(layout.taps, scales, strict=True)}):
        job.fit(SparseScales(scales, l1=options.l1), None)
    (job.out / NORMS).write_text(json.dumps(torch.cat(scales).view(-1, layout.size).norm(dim=1).tolist()))


def tune(job: Job) -> None:
    options, engine = job.config.method.options.lofit, job.lm.engine
    job = job.with_training(learning_rate=options.learning_rate)
    layout, selector = Heads.of(engine), job.selector()
    chosen = best_share(torch.tensor(json.loads((job.earlier[0] / NORMS).read_bytes())), options.head_share)
    biases = _near_zero(job, len(chosen), layout.size).requires_grad_()

    def shifted(tap: Tap, values: Tensor) -> Tensor:
        return Affine(layout.joined(chosen, biases)[tap])(values)

    with changed(engine, {tap: partial(shifted, tap) for tap in layout.joined(chosen, biases)}):
        job.fit(Trainable([biases]), selector)
    save_affine(job.out, {tap: Affine(shift) for tap, shift in layout.joined(chosen, biases).items()})
    save_policy(job.out, affine.applied, biases.numel())


def _near_zero(job: Job, *shape: int) -> Tensor:
    values = 1e-3 * torch.randn(shape, generator=torch.Generator().manual_seed(job.config.seed))
    return values.to(job.lm.engine.device)
