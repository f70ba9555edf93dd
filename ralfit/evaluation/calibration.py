"""How well the chances of being right match the grades. Declines have no chance, and so cannot flatter it."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.stats import rankdata

from ralfit.evaluation.intervals import BOUNDS, DRAWS
from ralfit.evaluation.results import Bounds
from ralfit.evaluation.scores import Scores, first_rows, usable

BINS = 5


class Bin(TypedDict):
    answers: int
    chance: float
    right: float


class Calibration(Bin, total=False):
    calibration_error: float
    bins: list[Bin]
    # These need both right and wrong answers.
    auroc: float
    auroc_interval: Bounds
    probability_auroc: float
    gain_interval: Bounds  # of the first AUROC less the second


def calibration_of(scores: Scores) -> Calibration | None:
    rows = first_rows([usable(tables, frozenset()) for tables in scores.tuned], "written")
    if "chance" not in rows or (rows := rows.dropna(subset="chance")).empty:
        return None
    return calibration(rows["chance"], rows["confidence"], rows["grade"] == "right")


def calibration(chances: Sequence[float], log_probs: Sequence[float], grades: Sequence[bool]) -> Calibration:
    chance, right = np.array(chances), np.array(grades)
    places = np.minimum(chance * BINS, BINS - 1).astype(int)

    def summary(rows: np.ndarray) -> Bin:
        return Bin(answers=int(rows.sum()), chance=float(chance[rows].mean()), right=float(right[rows].mean()))

    bins = [summary(places == place) for place in np.unique(places)]
    error = sum(each["answers"] * abs(each["chance"] - each["right"]) for each in bins) / len(right)
    found = Calibration(**summary(places >= 0), calibration_error=error, bins=bins)
    if right.any() and not right.all():
        both, random = np.array([chance, log_probs]), np.random.default_rng(0)
        hits, misses = both[:, right], both[:, ~right]
        drawn = np.array(
            [_auroc(*(random.choice(x, x.shape[1], axis=1) for x in (hits, misses))) for _ in range(DRAWS)]
        )
        found["auroc"], found["probability_auroc"] = _auroc(hits, misses).tolist()
        found["auroc_interval"] = np.percentile(drawn[:, 0], BOUNDS).tolist()
        found["gain_interval"] = np.percentile(drawn[:, 0] - drawn[:, 1], BOUNDS).tolist()
    return found


def _auroc(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """For each row of scores, by the rank sum: scikit-learn's takes too long for thousands of draws."""
    ranks = rankdata(np.hstack([hits, misses]), axis=1)[:, : hits.shape[1]]
    return (ranks.mean(1) - (hits.shape[1] + 1) / 2) / misses.shape[1]
