"""A probe that tells whether to decline, written into the adapter.

The attention heads of the middle layers already tell whether a passage answers a question, but a few hundred noisy
steps of training find little of that. A ridge regression finds it at once. It is linear in the inputs of the attention
output matrices, so one rank in each of them computes its share of the score, and adds it to the decline's margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ralfit.engine.core import Engine, Tap
from ralfit.engine.packing import Tree
from ralfit.model.sites import ModuleMap
from ralfit.training.margins import directions, evenly, write_rank

LAYERS = (1 / 3, 4 / 5)  # as shares of the depth
NATS = 16  # at full strength, between a question that is sure to be declined and one that is sure to be answered
STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
RIDGE = 0.7  # for each feature
QUIET_QUESTIONS, QUIET_TOKENS, QUIET_WEIGHT = 96, 16, 1.0


def probed_modules(modules: ModuleMap) -> list[str]:
    *_, last = sites = [site for site in modules.sites if not site.kind.startswith("encoder-")]
    low, high = (share * (last.layer + 1) for share in LAYERS)
    return [site.output for site in sites[:-1] if site.kind.endswith("attention") and low <= site.layer < high]


@dataclass
class DeclineProbe:
    modules: Sequence[str]
    detectors: Sequence[Tensor]
    directions: Sequence[Tensor]

    def write(self, model: Any, strength: float) -> None:
        for module, detector, direction in zip(self.modules, self.detectors, self.directions, strict=True):
            write_rank(model, module, strength * detector, NATS * direction)


def fit_probe(
    engine: Engine,
    modules: Sequence[str],
    replies: Sequence[Tree],
    doubts: Sequence[float],
    ordinary: Sequence[Tree],
    token: int,
) -> DeclineProbe:
    """At a prompt's last token it scores the reply's doubt less the mean doubt, and 0 for an ordinary question."""
    from sklearn.linear_model import Ridge

    taps, trees = [Tap(name, "input") for name in modules], [*replies, *ordinary]
    targets = np.pad(np.subtract(doubts, np.mean(doubts)), (0, len(ordinary)))
    order = sorted(range(len(trees)), key=trees.__getitem__)
    firsts = engine.before_tokens([Tree(trees[at].prefix, ((token,),)) for at in order], taps)
    elsewhere = engine.before_tokens([*_ends(replies), *_ends(ordinary)], taps)
    roots = [_spread(*each) for each in zip(firsts, elsewhere, strict=True)]
    whitened = [
        torch.linalg.solve_triangular(root, each.T, upper=False).T for root, each in zip(roots, firsts, strict=True)
    ]
    features = torch.cat(whitened, 1).numpy()
    weights = Ridge(RIDGE * features.shape[1], fit_intercept=False).fit(features, targets[order].astype("f")).coef_
    parts = torch.from_numpy(weights).float().split([len(root) for root in roots])
    detectors = [
        torch.linalg.solve_triangular(root.T, part[:, None], upper=True)[:, 0]
        for root, part in zip(roots, parts, strict=True)
    ]
    return DeclineProbe(modules, detectors, directions(engine, modules, [each.prefix for each in replies], token))


def choose_strength(without: np.ndarray, full: np.ndarray, right: np.ndarray) -> float:
    """The one whose margins best tell the questions that are answered rightly, given those at none and at full."""
    from sklearn.metrics import roc_auc_score

    if right.all() or not right.any():
        return 0
    return max(STRENGTHS, key=lambda strength: roc_auc_score(~right, without + strength * (full - without)))


def _ends(trees: Sequence[Tree]) -> list[Tree]:
    """For some of the trees, the last tokens of the prompt and the first of the answer."""
    some = evenly(trees, QUIET_QUESTIONS)
    cut = [(prefix, max(1, len(prefix) - QUIET_TOKENS), answers[0][:QUIET_TOKENS]) for prefix, answers in some]
    return sorted(Tree(prefix[:at], (prefix[at:] + answer,)) for prefix, at, answer in cut)


def _spread(firsts: Tensor, elsewhere: Tensor) -> Tensor:
    """The Cholesky factor by which to whiten. A rank acts on every token, and must avoid what varies elsewhere."""
    floor = (firsts.var(0).mean() + 1e-4 * elsewhere.square().mean()) * torch.eye(firsts.shape[1])
    return torch.linalg.cholesky(QUIET_WEIGHT * elsewhere.T @ elsewhere / len(elsewhere) + floor)
