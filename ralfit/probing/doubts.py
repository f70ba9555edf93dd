"""How likely the model is not to know each closed-book answer. Training teaches it to decline that often."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ralfit.probing.activations import read_activations
from ralfit.probing.logistic import logistic_regression

MODULES, FOLDS, PENALTY = 8, 5, 100


def doubts(path: Path, accuracies: Mapping[str, float]) -> dict[str, float]:
    """By question: the mean of whether its own answer failed, and of the chance of that according to the probes.

    The grade alone takes a lucky guess for knowledge, and a slip for ignorance.
    """
    rows = pq.ParquetFile(path).read(["question", "recall"])
    recall = rows["recall"].to_numpy()
    best = sorted(accuracies, key=lambda module: -accuracies[module])[:MODULES]
    features, right, _ = read_activations(path, best, where="recall")
    enough = min(right.sum(), (~right).sum()) >= FOLDS
    known = (right + _chance_of_right(features, right)) / 2 if enough else right
    return dict(zip(rows["question"].filter(recall).to_pylist(), (1.0 - known).tolist(), strict=True))


def _chance_of_right(features: Sequence[np.ndarray] | np.ndarray, right: np.ndarray) -> np.ndarray:
    """The mean over modules of a logistic probe that has not seen the answer."""
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import StandardScaler

    probe = logistic_regression(PENALTY)
    scaled = (StandardScaler().fit_transform(each) for each in features)
    return np.mean(
        [cross_val_predict(probe, each, right, cv=FOLDS, method="predict_proba")[:, 1] for each in scaled], 0
    )
