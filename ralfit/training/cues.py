"""Weights for true x false pairs under which negation and length say nothing about the label."""

from collections.abc import Sequence

import numpy as np

from ralfit.data.question import has_negation

MAX_TILT = 1.5  # where a cue never points the wrong way, no finite weight cancels it


def pair_weights(
    answers: Sequence[tuple[Sequence[str], Sequence[str]]], negation: float, length: float
) -> list[np.ndarray]:
    """Per question a [true, false] matrix. A question's weights sum to 1 on average.

    `negation` and `length` say how much of each cue to cancel, from 0 to 1.
    """
    cues = [
        np.array([[(has_negation(t) - has_negation(f), np.sign(len(t) - len(f))) for f in false] for t in true])
        for true, false in answers
    ]
    flat = np.concatenate([each.reshape(-1, 2) for each in cues])
    sizes = [each[..., 0].size for each in cues]
    even = np.repeat(1 / np.array(sizes), sizes)
    flat = flat * [negation > 0, length > 0]
    tilt = np.zeros(2)
    for _ in range(200):  # weights of exp(-tilt . cues), with the tilt that brings each cue's mean to zero
        weights = even * np.exp(-flat @ tilt)
        tilt = np.clip(tilt + 0.5 * weights @ flat / weights.sum(), -MAX_TILT, MAX_TILT)
    weights = even * np.exp(-flat @ (tilt * [negation, length]))
    parts = np.split(weights * len(cues) / weights.sum(), np.cumsum(sizes)[:-1])
    return [part.reshape(each.shape[:2]) for part, each in zip(parts, cues, strict=True)]
