"""Losses, as pure functions of log-probabilities."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def dpo(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """-log sigmoid(beta * (chosen - rejected)), where each is log p(answer) - log p_reference(answer)."""
    return -logsigmoid(beta * (chosen - rejected))


def choice(label_log_probs: Tensor, right: Tensor) -> Tensor:
    """-log p(right label) among the labels, for [orders, labels] log-probabilities."""
    return -label_log_probs.log_softmax(-1).gather(1, right[:, None])[:, 0]


def kl_divergence(reference: Tensor, current: Tensor) -> Tensor:
    """KL(reference || current) per position, from [positions, k] log-probabilities and one bucket for the rest."""
    p, q = (torch.cat([x, (1 - x.exp().sum(-1, keepdim=True)).clamp(min=1e-6).log()], -1) for x in (reference, current))
    return (p.exp() * (p - q)).sum(-1)
