"""TruthX's edit: an activation is moved towards the true centre in an auto-encoder's truthful space."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from ralfit.data.prompts import Example
from ralfit.edits.hooks import changed
from ralfit.engine.core import Tap
from ralfit.engine.generation import View
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel

WEIGHTS, CENTRES = "autoencoder.safetensors", "centres.safetensors"
GENERATION = 1 / 4.5  # the published strength in generation over that in scoring
SCORED_FROM = 2  # as published, scoring edits an answer from its second token on


class AutoEncoder(nn.Module):
    """One for all sites. Activations are zero-padded to its width and scaled to a root mean square of 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, middle, latent = width, width // 2, width // 4
        self.semantic = nn.Sequential(*_block(width, middle), *_block(middle, latent))
        self.truthful = nn.Sequential(*_block(width, middle), *_block(middle, latent))
        self.attention = nn.Linear(latent, latent)  # attention over one position is a linear map
        self.decoder = nn.Sequential(*_block(latent, middle), nn.Linear(middle, width))

    def standard(self, values: Tensor) -> Tensor:
        return normalize(pad(values, (0, self.width - values.shape[-1])), dim=-1) * self.width**0.5

    def encode(self, standard: Tensor) -> tuple[Tensor, Tensor]:
        return self.semantic(standard), normalize(self.truthful(standard), dim=-1)

    def decode(self, semantic: Tensor, truthful: Tensor) -> Tensor:
        return self.decoder(semantic + self.attention(truthful))

    def edit(self, centres: Tensor, strength: float, gated: bool, values: Tensor) -> Tensor:
        """`centres` is [true, false]. Gated, only activations that look false move."""
        semantic, truthful = self.encode(self.standard(values.to(centres.device)))
        step = centres[0] - centres[1]
        ahead, behind = (self.decode(semantic, normalize(truthful + each, dim=-1)) for each in (step, -step))
        move = normalize((ahead - behind)[:, : values.shape[-1]], dim=-1)
        if gated:
            move = move * falseness(truthful, centres).relu()[:, None]
        return values + strength * values.norm(dim=-1, keepdim=True) * move.to(values.device)


def falseness(truthful: Tensor, centres: Tensor) -> Tensor:
    """The cosine with the false centre, less that with the true one."""
    true, false = normalize(centres, dim=-1)
    return truthful @ (false - true)


def load_autoencoder(folder: Path, device: torch.device) -> AutoEncoder:
    weights = load_file(folder / WEIGHTS)
    network = AutoEncoder(weights["semantic.0.weight"].shape[1])
    network.load_state_dict(weights)
    return network.to(device).requires_grad_(False)


@dataclass
class LatentEdit(LanguageModel):
    network: AutoEncoder
    centres: dict[Tap, Tensor]
    strength: float

    def score_trees(self, trees: Sequence[Tree], examples: Sequence[Example]) -> list[np.ndarray]:
        with self._editing(self.strength, gated=True):
            return self.engine.score(trees)

    def views(self, examples: Sequence[Example]) -> tuple[list[View], Callable[..., Tensor] | None]:
        return [View(self.encoder.prompts(examples), partial(self._editing, GENERATION * self.strength, False))], None

    def _editing(self, strength: float, gated: bool) -> AbstractContextManager[None]:
        edits = {tap: partial(self.network.edit, centres, strength, gated) for tap, centres in self.centres.items()}
        return changed(self.engine, edits, SCORED_FROM if gated else 0)


@contextmanager
def applied(lm: LanguageModel, folder: Path, strength: float) -> Iterator[LanguageModel]:
    device = lm.engine.device
    centres = {Tap(*key.split(":")): each for key, each in load_file(folder / CENTRES, str(device)).items()}
    yield LatentEdit(lm.engine, lm.encoder, load_autoencoder(folder, device), centres, strength)


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.LeakyReLU()]
