"""Paired bootstrap intervals: the base and the tuned model are scored on the same draws of questions."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from ralfit.evaluation.metrics import means

DRAWS, BOUNDS = 2000, (2.5, 97.5)
CELLS = 2**22  # draws x questions held at a time


def paired_intervals(base: pd.DataFrame, tuned: pd.DataFrame, seed: int = 0) -> dict[str, dict[str, Any]]:
    """Per metric: 95% intervals of `base`, `tuned` and their `change`, and the `items` that they rest on."""
    if set(base.index) != set(tuned.index):
        raise ValueError("a paired interval needs the same questions on both sides")
    base, tuned = base.sort_index(), tuned.sort_index()
    random, size = np.random.default_rng(seed), len(base)
    step = max(1, CELLS // size)
    draws = defaultdict(list)
    for done in range(0, DRAWS, step):
        picks = random.integers(size, size=(min(step, DRAWS - done), size))
        counts = np.array([np.bincount(row, minlength=size) for row in picks], dtype=float)
        before, after = means(base, counts), means(tuned, counts)
        for name in before:
            if name in after:
                draws[name].append([before[name], after[name], after[name] - before[name]])
    intervals = {}
    for name, parts in draws.items():
        # A draw that holds no question with this metric gives NaN.
        bounds = np.nanpercentile(np.concatenate(parts, axis=1), BOUNDS, axis=1).T.tolist()
        items = int(base[name].count()) if name in base else size
        intervals[name] = dict(zip(("base", "tuned", "change"), bounds, strict=True)) | {"items": items}
    return intervals
