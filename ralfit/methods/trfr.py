"""Truth Forest (Chen et al.), reconstructed from its abstract: ITI with orthogonal probes and Random Peek."""

import random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ralfit.config.methods import Trfr
from ralfit.engine.packing import Tree
from ralfit.methods.job import Job
from ralfit.methods.places import Heads
from ralfit.methods.steering import labelled_trees, save_steering

STEPS, LEARNING_RATE, L2 = 150, 0.05, 0.01


def steer(job: Job) -> None:
    options, engine = job.config.method.options.trfr, job.lm.engine
    heads = Heads.of(engine)
    trees, labels = labelled_trees(job, job.train[: options.questions], options.answers)
    held_trees, held_labels = labelled_trees(job, job.validation[: options.questions], options.answers)
    outputs, seen = heads.outputs(engine, random_peek(trees + held_trees, job.config.seed)), len(labels)
    centred = outputs - outputs[:, :seen].mean(1, keepdim=True)
    centred /= centred[:, :seen].std((1, 2), keepdim=True).clamp(min=1e-12)  # one factor a head keeps its angles
    probes = orthogonal_probes(centred[:, :seen].to(engine.device), labels, options, job.config.seed).cpu()
    directions = (torch.exp(-torch.arange(options.probes))[:, None] * probes).sum(1)
    predicted = (centred[:, seen:] @ directions[:, :, None])[..., 0] > 0
    save_steering(job, options, heads, outputs, (predicted == held_labels).float().mean(1), directions)


def random_peek(trees: list[Tree], seed: int) -> list[Tree]:
    """Each answer cut at a random token."""
    pick = random.Random(seed)
    return [Tree(tree.prefix, tuple(each[: pick.randint(1, len(each))] for each in tree.branches)) for tree in trees]


def orthogonal_probes(features: Tensor, labels: Tensor, options: Trfr, seed: int) -> Tensor:
    """[heads, probes, size] unit vectors, each head's best first, from centred [heads, rows, size] features."""
    shape = (len(features), options.probes, features.shape[2])
    weights = (0.1 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).to(features).requires_grad_()
    targets = labels.to(features).expand(*shape[:2], -1)
    optimizer = torch.optim.Adam([weights], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for _ in range(STEPS):
        errors = binary_cross_entropy_with_logits(weights @ features.mT, targets, reduction="none").mean(-1)
        units = normalize(weights, dim=-1)
        overlap = (units @ units.mT).triu(1).abs().sum()
        optimizer.zero_grad()
        (errors.sum() + options.orthogonality * overlap + L2 * weights.square().sum()).backward()
        optimizer.step()
        schedule.step()
    return units.detach().take_along_dim(errors.argsort(dim=1, stable=True)[..., None], 1)
