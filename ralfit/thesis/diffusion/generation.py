"""Every row's weights for every condition, and how far they are from the checkpoints that the generator learnt."""

import torch
from torch import Tensor

from ralfit.thesis.diffusion.autoencoder import Autoencoder
from ralfit.thesis.diffusion.denoiser import Denoiser
from ralfit.thesis.diffusion.rows import GENERATED, RECONSTRUCTED, TRAINED


def generate(
    autoencoder: Autoencoder, denoiser: Denoiser, trained: Tensor, embeddings: Tensor, seen: Tensor, seed: int
) -> dict[str, Tensor]:
    """By row, [conditions, weights]. `trained`, `embeddings` and the mask `seen` have a line for each condition."""
    generator = torch.Generator().manual_seed(seed)
    generated = autoencoder.decode(denoiser.sample(embeddings, seed))
    order = torch.randperm(len(trained), generator=generator)
    others = order.roll(1)[order.argsort()]  # one cycle, so no condition keeps its own
    return {
        TRAINED: trained,
        "mean": autoencoder.mean.expand_as(trained),
        "nearest": trained[seen][_between(embeddings, embeddings[seen]).argmin(1)],
        GENERATED: generated,
        "mean-plus-noise": autoencoder.mean + autoencoder.spread * torch.randn(trained.shape, generator=generator),
        "shuffled-condition": generated[others],
        RECONSTRUCTED: autoencoder.decode(autoencoder.encode(trained)),
    }


def distances(weights: Tensor, checkpoints: Tensor) -> Tensor:
    """To the nearest of [conditions, checkpoints, weights], as a share of the mean distance between two conditions."""
    usual = torch.pdist(checkpoints[:, -1]).mean()
    return _between(weights, checkpoints.flatten(0, 1)).min(1).values / usual


def _between(first: Tensor, second: Tensor) -> Tensor:
    """The quicker way rounds too much to tell a copy from its original."""
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist")
