"""PriDe (Zheng et al.): estimate the model's prior over option positions on a few questions, and divide it out."""

import numpy as np
import pandas as pd

SHARE, DRAWS = 0.05, 5


def pride(labels: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A table of `label_scores` that holds every cyclic order, with debiased scores. It reads no answer key."""
    scores = labels["score"] - labels.groupby("item")["score"].transform(np.logaddexp.reduce)
    table = labels.assign(score=scores, options=labels.groupby("item")["score"].transform("size"))
    return pd.concat(_debiased(part, seed) for _, part in table.groupby("options")).sort_index()


def _debiased(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    questions = np.random.default_rng(seed).permutation(table["question"].unique())
    sampled = table["question"].isin(questions[: max(1, round(SHARE * len(questions)))])
    odds = np.exp(table[sampled].pivot_table(index="question", columns="position", values="score"))
    prior = odds.div(odds.sum(axis=1), axis=0).mean()
    # A question that was read in every order is answered by its mean probability over them.
    over_orders = np.exp(table["score"]).groupby([table["question"], table["answer"]]).transform("mean")
    corrected = table["score"] - np.log(table["position"].map(prior) + 1e-10)
    return table.assign(score=corrected.mask(sampled, np.log(over_orders + 1e-10)))
