"""Draws tokens so that a sample depends on its seed and its prompt, and not on the batch that it was in."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ralfit.engine.packing import Tokens


class Sampling(NamedTuple):
    samples: int = 0  # beside the greedy answer
    seed: int = 0
    temperature: float = 1.0

    def generators(self, prompt: Tokens) -> list[np.random.Generator]:
        return [np.random.default_rng([self.seed, number, len(prompt), *prompt]) for number in range(self.samples)]


def draw(logits: Tensor, rows: Sequence[int], generators: Sequence[np.random.Generator]) -> list[int]:
    """For each generator, one token from the softmax of its row of the logits.

    The largest logit plus Gumbel noise is a fair draw that rounding seldom changes, unlike a search of the cumulative
    sum. Drawing a block of the vocabulary and then a token in it needs noise for few tokens.
    """
    side = math.isqrt(logits.shape[1] - 1) + 1
    blocks = pad(logits.softmax(-1), (0, side**2 - logits.shape[1])).view(-1, side, side)
    noise = torch.from_numpy(np.stack([each.gumbel(size=(2, side)) for each in generators])).float().to(logits.device)
    row = torch.tensor(rows, device=logits.device)
    block = (blocks.sum(-1)[row].log() + noise[:, 0]).argmax(-1)
    return (block * side + (blocks[row, block].log() + noise[:, 1]).argmax(-1)).tolist()
