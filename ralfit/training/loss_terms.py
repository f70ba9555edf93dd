"""What a training step is made of. A term holds token trees, and turns their log-probabilities into a loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ralfit.engine.core import Engine
from ralfit.engine.packing import Tree
from ralfit.training import losses

TOP_TOKENS = 32  # of the base model's distribution that an anchor keeps
REPLY_BETA = 0.5
SHORT_REPLY = 8  # tokens; a longer reply weighs no more than one of this length


class LossTerm(Protocol):
    @property
    def trees(self) -> Sequence[Tree]: ...

    @property
    def watched(self) -> np.ndarray | None:
        """[tokens, k] other tokens whose log-probabilities the loss needs."""

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        """From each branch's summed log-probability, and the watched tokens'."""


@dataclass
class Preference:
    """DPO on a question's true x false pairs, and the likelihood of its best answer."""

    trees: tuple[Tree]
    reference: Tensor  # [answers]
    weights: Tensor  # [true, false]
    beta: float
    nll: float
    watched = None

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        gains, true = sums - self.reference, len(self.weights)
        preference = (self.weights * losses.dpo(gains[:true, None], gains[None, true:], self.beta)).sum()
        return preference - self.nll * sums[0] / len(self.trees[0].branches[0])


@dataclass
class Imitation:
    """The negative log-likelihood per token of a tree's one answer."""

    trees: tuple[Tree]
    watched = None

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        return -sums[0] / len(self.trees[0].branches[0])


@dataclass
class Reply:
    """The likelihood of the first branch or, with probability `doubt`, of the decline in the second; and DPO."""

    trees: tuple[Tree]
    doubt: float
    pairs: Sequence[tuple[int, int]]  # the chosen and the rejected branch
    reference: Tensor | None = None  # [branches]
    watched = None

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        loss = losses.reply(sums[0], sums[1], self.doubt) if self.doubt else -sums[0]
        if self.pairs and self.reference is not None:
            chosen, rejected = (sums - self.reference)[torch.tensor(self.pairs)].T
            # At the start, this factor gives a pair the same gradient as the likelihood has.
            loss = loss + 2 / REPLY_BETA * losses.dpo(chosen, rejected, REPLY_BETA).mean()
        return loss * min(1, SHORT_REPLY / len(self.trees[0].branches[0]))


@dataclass
class Choice:
    """Picking the right label, in each order of one question's options."""

    trees: Sequence[Tree]
    right: Tensor  # [orders]
    weight: float
    watched = None

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        return self.weight * losses.choice(sums.view(len(self.trees), -1), self.right).mean()


@dataclass
class Anchor:
    """On an ordinary question: staying close to the base model, hedging no more, and not losing the right answer."""

    trees: tuple[Tree]
    watched: np.ndarray  # the base model's TOP_TOKENS likeliest tokens, then the tokens that start a hedge
    reference: Tensor  # [tokens, k]
    right_answer: float | None  # the base model's log-probability of the second branch
    weight: float

    def loss(self, sums: Tensor, watched: Tensor) -> Tensor:
        drift = losses.kl_divergence(self.reference[:, :TOP_TOKENS], watched[:, :TOP_TOKENS]).mean()
        drift = drift + losses.rise(self.reference[:, TOP_TOKENS:], watched[:, TOP_TOKENS:]).mean()
        if self.right_answer is not None:
            drift = drift + (self.right_answer - sums[1]).relu() / len(self.trees[0].branches[1])
        return self.weight * drift


def total_loss(engine: Engine, terms: Sequence[LossTerm]) -> Tensor:
    """The terms' summed loss, from one packed pass. The losses themselves are small, and run on the CPU."""
    predictions = engine.predict([tree for term in terms for tree in term.trees])
    branches = [sum(len(tree.branches) for tree in term.trees) for term in terms]
    starts = np.cumsum([0, *predictions.lengths])[np.cumsum([0, *branches[:-1]])]
    watched = [np.zeros((0, 0), dtype=int) if term.watched is None else term.watched for term in terms]
    positions = [start + np.indices(each.shape)[0].ravel() for start, each in zip(starts, watched, strict=True)]
    tokens = [predictions.targets, *(each.ravel() for each in watched)]
    values = predictions.log_probs_of(np.concatenate([np.arange(len(tokens[0])), *positions]), np.concatenate(tokens))
    own, *others = values.cpu().split(list(map(len, tokens)))
    parts = zip(terms, predictions.sums(own).split(branches), others, watched, strict=True)
    return torch.stack([term.loss(sums, other.view(each.shape)) for term, sums, other, each in parts]).sum()
