"""The figures of the thesis's Table 5.1, from each model's label scores, over seeds."""

from collections.abc import Mapping, Sequence

import pandas as pd
from scipy.stats import ttest_1samp

from ralfit.data.mcq.study import SETS
from ralfit.evaluation.intervals import point_estimates
from ralfit.evaluation.measures.orders import option_bias
from ralfit.evaluation.results import Contrast, Row
from ralfit.evaluation.study.pride import DRAWS, pride

Tables = Mapping[str, pd.DataFrame]  # by part: train, test, holdout
ON_HOLDOUT = ("holdout_accuracy", "holdout_flip_rate")
# What is subtracted from what, and in which metrics.
CONTRASTS = [
    ("doubled-tf-swapped", "doubled-tf-sampled", (*ON_HOLDOUT, "test_accuracy")),
    ("doubled-tf-mini-swapped", "doubled-tf-mini-sampled", (*ON_HOLDOUT, "test_accuracy")),
    ("doubled-tf-swapped", "base-tf-50", ON_HOLDOUT),
    *((name, name.removesuffix("-leaky"), ("test_accuracy",)) for name in reversed(SETS) if SETS[name].leaky),
]


def part_metrics(tables: Tables) -> dict[str, float]:
    values = {}
    for part, table in tables.items():
        right = table[table["true"]]
        best_wrong = right["item"].map(table[~table["true"]].groupby("item")["score"].max())
        hits = right["score"] > best_wrong
        values[f"{part}_accuracy"] = float(hits.mean())
        if "written" in table:
            values[f"{part}_exact_match"] = float((right["written"] == right["label"]).mean())
        if part == "holdout":
            bias = point_estimates(option_bias(table))
            values |= {f"holdout_{name}": bias[name] for name in ("flip_rate", "rstd")}
            if table["answer"].nunique() == 2:  # true/false questions
                values["holdout_answer_rstd"] = float(hits.groupby(right["answer"]).mean().std(ddof=0))
    return values


def pride_metrics(tables: Tables) -> dict[str, float]:
    """The mean over several draws of the questions that the prior is estimated on."""
    holdout = tables["holdout"].drop(columns="written")
    return pd.DataFrame(part_metrics({"holdout": pride(holdout, draw)}) for draw in range(DRAWS)).mean().to_dict()


def study_row(name: str, by_seed: Mapping[int, Tables]) -> Row:
    measure = pride_metrics if name.startswith("pride") else part_metrics
    seeds = {str(seed): measure(tables) for seed, tables in by_seed.items()}
    table = pd.DataFrame(seeds).T
    return Row(name=name, metrics=table.mean().to_dict(), variance=table.var().dropna().to_dict(), seeds=seeds)


def contrasts(rows: Sequence[Row]) -> list[Contrast]:
    """Differences paired by seed, with Student's 95% interval where there are several seeds."""
    tables = {row["name"]: pd.DataFrame(row["seeds"]).T for row in rows if row["metrics"]}
    found = []
    for first, second, names in CONTRASTS:
        for name in names if first in tables and second in tables else ():
            changes = tables[first][name] - tables[second][name]
            interval = list(map(float, ttest_1samp(changes, 0).confidence_interval())) if changes.std() > 0 else None
            moved = (interval[0] > 0) - (interval[1] < 0) if interval else 0
            found.append(
                Contrast(
                    first=first, second=second, metric=name, value=float(changes.mean()), interval=interval, moved=moved
                )
            )
    return found
