"""The conditional diffusion model, over the auto-encoder's codes."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ralfit.thesis.diffusion.fitting import fit

TIMESTEPS, SAMPLING_STEPS = 1000, 250
WIDTH, BLOCKS, BATCH, RATE = 192, 2, 64, 2e-3


class Denoiser(nn.Module):
    """Predicts the noise in a code. It is a residual MLP, since a code has no neighbours for a U-Net to use."""

    centre: Tensor
    spread: Tensor
    bound: Tensor

    def __init__(self, latent: int, embedding: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("bound", torch.ones(()))  # of the training codes
        self.time = nn.Sequential(nn.Linear(1, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.condition, self.code = nn.Linear(embedding, WIDTH), nn.Linear(latent, WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
            for _ in range(BLOCKS)
        )
        self.out = nn.Linear(WIDTH, latent)
        self.kept = self.scheduler().alphas_cumprod

    @classmethod
    def load(cls, path: Path) -> "Denoiser":
        state = load_file(path)
        network = cls(len(state["out.bias"]), len(state["centre"]))
        network.load_state_dict(state)
        return network.requires_grad_(False)

    def scheduler(self) -> Any:
        from diffusers import DDPMScheduler

        return DDPMScheduler(TIMESTEPS, 1e-4, 0.02, clip_sample_range=float(self.bound))

    def forward(self, noisy: Tensor, steps: Tensor, embeddings: Tensor) -> Tensor:
        kept = self.kept[steps, None]
        signal, noise = kept.sqrt(), (1 - kept).sqrt()
        state = self.code(signal * noisy) + self.time(signal) + self.condition((embeddings - self.centre) / self.spread)
        for block in self.blocks:
            state = state + block(state)
        # At late steps the noise is nearly the input itself, which the network need not learn to copy.
        return noise * noisy + signal * self.out(state)

    def sample(self, embeddings: Tensor, seed: int) -> Tensor:
        """A code for each embedding, denoised from pure noise."""
        scheduler, generator = self.scheduler(), torch.Generator().manual_seed(seed)
        scheduler.set_timesteps(SAMPLING_STEPS)
        codes = torch.randn(len(embeddings), self.out.out_features, generator=generator)
        for step in scheduler.timesteps:
            noise = self(codes, step.expand(len(codes)), embeddings)
            codes = scheduler.step(noise, step, codes, generator=generator).prev_sample
        return codes


def train_denoiser(codes: Tensor, examples: Tensor, steps: int, seed: int) -> Denoiser:
    """From [conditions, checkpoints, latent] codes and the [conditions, examples, width] embeddings."""
    torch.manual_seed(seed)
    network, means = Denoiser(codes.shape[2], examples.shape[2]), examples.mean(1)
    network.centre, network.bound = means.mean(0), codes.abs().max()
    network.spread = (means - network.centre).square().mean().sqrt().clamp(min=1e-6)
    scheduler = network.scheduler()

    def loss() -> Tensor:
        conditions, times = torch.randint(len(codes), (BATCH,)), torch.randint(TIMESTEPS, (BATCH,))
        clean = codes[conditions, torch.randint(codes.shape[1], (BATCH,))]
        # The examples are weighted anew each time, or a condition could be known by its questions' topics.
        weights = torch.empty(BATCH, 1, examples.shape[1]).exponential_()
        embeddings = (weights @ examples[conditions] / weights.sum(2, keepdim=True))[:, 0]
        noise = torch.randn_like(clean)
        return mse_loss(network(scheduler.add_noise(clean, noise, times), times, embeddings), noise)

    fit(network, loss, steps, RATE)
    return network
