"""Compresses an adapter's weights to a short code, and back."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import mse_loss, pad

from ralfit.thesis.diffusion.fitting import fit

STRIDE, BATCH, RATE = 8, 16, 1e-2
INPUT_NOISE, LATENT_NOISE = 0.001, 0.1


class Autoencoder(nn.Module):
    """A strided convolution and a linear layer on each side. Convolutions alone cannot tell one weight from another."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int, latent: int) -> None:
        super().__init__()
        self.size, self.padded = size, size + -size % STRIDE
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.encoder = nn.Sequential(
            nn.Unflatten(1, (1, -1)),
            nn.Conv1d(1, STRIDE, STRIDE, STRIDE),
            nn.LeakyReLU(),
            nn.Flatten(),
            nn.Linear(self.padded, latent),
            nn.LayerNorm(latent, elementwise_affine=False),  # diffusion expects values of unit size
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent, self.padded),
            nn.Unflatten(1, (STRIDE, -1)),
            nn.ConvTranspose1d(STRIDE, 1, STRIDE, STRIDE),
            nn.Flatten(),
        )

    @classmethod
    def load(cls, path: Path) -> "Autoencoder":
        state = load_file(path)
        network = cls(len(state["mean"]), state["decoder.0.weight"].shape[1])
        network.load_state_dict(state)
        return network.requires_grad_(False)

    def standardised(self, weights: Tensor) -> Tensor:
        return pad((weights - self.mean) / self.spread, (0, self.padded - self.size))

    def encode(self, weights: Tensor) -> Tensor:
        return self.encoder(self.standardised(weights))

    def decode(self, codes: Tensor) -> Tensor:
        return self.mean + self.spread * self.decoder(codes)[:, : self.size]


def train_autoencoder(checkpoints: Tensor, matrices: Sequence[int], latent: int, steps: int, seed: int) -> Autoencoder:
    """`matrices` has the number of weights in each. A matrix is scaled by its own spread around the mean checkpoint."""
    torch.manual_seed(seed)
    network = Autoencoder(checkpoints.shape[1], latent)
    network.mean = checkpoints.mean(0)
    spreads = [part.square().mean().sqrt() for part in (checkpoints - network.mean).split(list(matrices), 1)]
    network.spread = torch.stack(spreads).clamp(min=1e-6).repeat_interleave(torch.tensor(matrices))
    rows = network.standardised(checkpoints)

    def loss() -> Tensor:
        batch = rows[torch.randperm(len(rows))[:BATCH]]
        codes = network.encoder(batch + INPUT_NOISE * torch.randn(batch.shape[1]))
        return mse_loss(network.decoder(codes + LATENT_NOISE * torch.randn_like(codes)), batch)

    fit(network, loss, steps, RATE)
    return network
