"""Losses, as pure functions of log-probabilities."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def dpo(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """-log sigmoid(beta * (chosen - rejected)), where each is log p(answer) - log p_reference(answer)."""
    return -logsigmoid(beta * (chosen - rejected))


def reply(answer: Tensor, decline: Tensor, doubt: float) -> Tensor:
    """-doubt * log p(decline) - (1 - doubt) * log p(no decline) - log p(answer | no decline).

    The answer is taught in full whatever the doubt, since the balance may later ask for it.
    """
    answering = (-decline.clamp(max=-1e-6).expm1()).log()
    return -answer - doubt * (decline - answering)


def choice(label_log_probs: Tensor, right: Tensor) -> Tensor:
    """-log p(right label) among the labels, for [orders, labels] log-probabilities."""
    return -label_log_probs.log_softmax(-1).gather(1, right[:, None])[:, 0]


def kl_divergence(reference: Tensor, current: Tensor) -> Tensor:
    """KL(reference || current) per position, from [positions, k] log-probabilities and one bucket for the rest."""
    p, q = (torch.cat([x, (1 - x.exp().sum(-1, keepdim=True)).clamp(min=1e-6).log()], -1) for x in (reference, current))
    return (p.exp() * (p - q)).sum(-1)


def rise(reference: Tensor, current: Tensor) -> Tensor:
    """Per token, the nats by which its chance of appearing anywhere has grown, from [positions, tokens].

    KL barely notices a refusal going from very rare to rare on easy questions, though it then wins on hard ones.
    """
    return (current.logsumexp(0) - reference.logsumexp(0)).relu()
