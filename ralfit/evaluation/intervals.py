"""From each item's values to metrics, with paired bootstrap intervals: both models are scored on the same draws."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ralfit.evaluation.catalog import METRICS, in_order
from ralfit.evaluation.results import Interval, Metrics

DRAWS, BOUNDS = 2000, (2.5, 97.5)
OF_MODEL = "/of "  # `<metric>/of <model>` is a column of one model's values, before they are averaged
CELLS = 2**22  # draws x questions held at a time


def means(table: pd.DataFrame, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric under every row of `counts`, which says how often each item is drawn: [draws, items]."""
    values = {}
    for name in table.columns:
        if not name.endswith("/weight") and table[name].notna().any():
            weights = np.where(table[name].notna(), table.get(f"{name}/weight", 1), 0.0)
            with np.errstate(invalid="ignore"):
                values[name] = counts @ (table[name].fillna(0).to_numpy(float) * weights) / (counts @ weights)
    by_model: dict[str, dict[str, np.ndarray]] = {}
    for column in [name for name in values if OF_MODEL in name]:
        name, model = column.split(OF_MODEL)
        by_model.setdefault(model, {})[name] = values.pop(column)
    for name, each in METRICS.items():
        if each.derive:
            with suppress(KeyError):
                sources = by_model.values() if each.per_model and by_model else [values]
                values[name] = np.nanmean([each.derive(source) for source in sources], axis=0)
    return values


def point_estimates(*tables: pd.DataFrame) -> Metrics:
    values = {name: value[0] for table in tables for name, value in means(table, np.ones((1, len(table)))).items()}
    return {name: float(values[name]) for name in in_order(values)}


def paired_intervals(base: pd.DataFrame, tuned: pd.DataFrame, seed: int = 0) -> dict[str, Interval]:
    """SciPy's bootstrap gives NaN for a metric that some draw has no item of (tests/evaluation/test_metrics.py)."""
    if set(base.index) != set(tuned.index):
        raise ValueError("a paired interval needs the same questions on both sides")
    base, tuned = base.sort_index(), tuned.sort_index()
    random, size = np.random.default_rng(seed), len(base)
    step = max(1, CELLS // size)
    draws: dict[str, list[list[np.ndarray]]] = {}
    for done in range(0, DRAWS, step):
        picks = random.integers(size, size=(min(step, DRAWS - done), size))
        counts = np.array([np.bincount(row, minlength=size) for row in picks], dtype=float)
        before, after = means(base, counts), means(tuned, counts)
        for name in filter(after.__contains__, before):
            draws.setdefault(name, []).append([before[name], after[name], after[name] - before[name]])
    intervals = {}
    for name, parts in draws.items():
        first, second, change = np.nanpercentile(np.concatenate(parts, axis=1), BOUNDS, axis=1).T.tolist()
        items = int(base[name].count()) if name in base else size
        intervals[name] = Interval(base=first, tuned=second, change=change, items=items)
    return intervals
