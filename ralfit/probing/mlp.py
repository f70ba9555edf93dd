"""Scikit-learn's default MLP classifier, for many probes at once. Each probe stops by its own loss."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adam import adam

from ralfit.progress import progress

HIDDEN, BATCH, EPOCHS, PATIENCE = 100, 200, 200, 10
LEARNING_RATE, L2, TOLERANCE = 1e-3, 1e-4, 1e-4


@torch.no_grad()
def predict(train: Tensor, labels: Tensor, test: Tensor, seed: int) -> Tensor:
    """Fit on [probes, rows, features] and return [probes, test rows] booleans.

    Matrix products run in the features' type, weights in float32. All probes start from the same weights and see
    the same batches, so a probe's result does not depend on which others it is trained with.
    """
    probes, rows, size = train.shape
    random = torch.Generator().manual_seed(seed)

    def layer(inputs: int, outputs: int, height: int) -> Tensor:
        values = (2 * torch.rand(height, outputs, generator=random) - 1) * math.sqrt(6 / (inputs + outputs))
        return values.to(train.device).repeat(probes, 1, 1)

    weights = [layer(size, HIDDEN, size), layer(HIDDEN, 1, HIDDEN), layer(size, HIDDEN, 1), layer(HIDDEN, 1, 1)]
    means, variances = ([torch.zeros_like(each) for each in weights] for _ in range(2))
    running = torch.arange(probes, device=train.device)
    best = torch.full((probes,), math.inf, device=train.device)
    stale = torch.zeros_like(running)
    predictions = torch.zeros(test.shape[:2], dtype=torch.bool, device=train.device)
    step = 0
    for epoch in range(EPOCHS):
        batches = torch.randperm(rows, generator=random).to(train.device).split(BATCH)
        loss = 0.5 * L2 * len(batches) * (weights[0].norm(dim=(1, 2)) ** 2 + weights[1].norm(dim=(1, 2)) ** 2)
        for batch in batches:
            batch_loss, gradients = _gradients(weights, train.index_select(1, batch), labels[batch].float())
            loss += batch_loss
            step += 1
            for part, decay in ((slice(0, 2), L2 / len(batch)), (slice(2, 4), 0.0)):
                own = [_by_probe(each[part]) for each in (weights, gradients, means, variances)]
                steps = list(torch.full((len(own[0]),), step - 1.0, device=train.device).unbind())
                adam(
                    *(own[0], own[1], own[2], own[3], [], steps),
                    eps=1e-8 / math.sqrt(1 - 0.999**step),  # scikit-learn adds it before the bias correction
                    **{"lr": LEARNING_RATE, "beta1": 0.9, "beta2": 0.999, "weight_decay": decay},  # type: ignore[arg-type]
                    fused=True,
                    amsgrad=False,
                    maximize=False,
                )
        progress(epoch + 1, EPOCHS)
        stale = torch.where(loss / rows > best - TOLERANCE, stale + 1, 0)
        best = torch.minimum(best, loss / rows)
        done = (stale > PATIENCE) | (epoch == EPOCHS - 1)
        if done.any():
            predictions[running[done]] = _forward([each[done] for each in weights], test[running[done]])[1][..., 0] > 0
            if done.all():
                break
            train, running, best, stale = (each[~done] for each in (train, running, best, stale))
            weights, means, variances = ([each[~done] for each in group] for group in (weights, means, variances))
    return predictions


def _by_probe(tensors: list[Tensor]) -> list[Tensor]:
    """A CPU kernel rounds a tensor's last few values in another way, so each probe must have a tensor of its own."""
    return [own for tensor in tensors for own in tensor.unbind()] if tensors[0].is_cpu else tensors


def _forward(weights: list[Tensor], features: Tensor) -> tuple[Tensor, Tensor]:
    first, second, first_bias, second_bias = weights
    hidden = (features @ first.to(features.dtype)).float().add_(first_bias).relu_()
    return hidden, (hidden * second.mT).sum(-1, keepdim=True) + second_bias


def _gradients(weights: list[Tensor], features: Tensor, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each probe's summed cross-entropy, and the gradients of its mean."""
    hidden, logits = _forward(weights, features)
    targets = labels[None, :, None].expand_as(logits)
    loss = binary_cross_entropy_with_logits(logits, targets, reduction="none").sum((1, 2))
    chances = logits.double().sigmoid().float() if logits.is_cpu else logits.sigmoid()  # see `_by_probe`
    error = (chances - targets) / len(labels)
    error.masked_fill_(error.abs() < 1e-12, 0)  # subnormal numbers are slow on a CPU
    back = (error * weights[1].mT).mul_(hidden.sign())
    first = (features.mT @ back.to(features.dtype)).float()
    return loss, [first, (hidden * error).sum(1)[..., None], back.sum(1, keepdim=True), error.sum(1, keepdim=True)]
