"""The figures of the thesis's Table 5.1, from each model's label scores, over seeds."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ralfit.evaluation.intervals import point_estimates
from ralfit.evaluation.measures.orders import option_bias
from ralfit.evaluation.results import Contrast, Row
from ralfit.thesis.contrasts import contrast
from ralfit.thesis.mcq.pride import DRAWS, pride
from ralfit.thesis.mcq.sets import SETS

Tables = Mapping[str, pd.DataFrame]  # by part: train, test, holdout
ON_HOLDOUT = ("holdout_both_orders", "holdout_accuracy", "holdout_flip_rate")
LEAST_LEAD = 0.05  # over guessing, below which even a large holdout leaves the sets no room to differ
# What is subtracted from what, and in which metrics.
CONTRASTS = [
    ("doubled-tf-swapped", "doubled-tf-sampled", (*ON_HOLDOUT, "test_accuracy")),
    ("doubled-tf-swapped", "doubled-tf-sampled-random", ON_HOLDOUT),
    ("doubled-tf-sampled-random", "doubled-tf-sampled", ON_HOLDOUT),
    ("doubled-tf-swapped", "base-tf-50", ON_HOLDOUT),
    ("doubled-tf-mini-swapped", "doubled-tf-mini-sampled", (*ON_HOLDOUT, "test_accuracy")),
    *((name, name.removesuffix("-leaky"), ("test_accuracy",)) for name in reversed(SETS) if SETS[name].leaky),
]


def hits(labels: pd.DataFrame) -> pd.Series:
    """For each right label of a table of `label_scores`, whether it is likelier than all the others."""
    right, wrong = labels[labels["true"]], labels[~labels["true"]]
    return right["score"] > right["item"].map(wrong.groupby("item")["score"].max())


def part_metrics(tables: Tables) -> dict[str, float]:
    values = {}
    for part, table in tables.items():
        right, hit = table[table["true"]], hits(table)
        values[f"{part}_accuracy"] = float(hit.mean())
        if "written" in table and part != "train":
            values[f"{part}_exact_match"] = float(right["written"].mean())
        if part == "holdout":
            values["holdout_both_orders"] = float(hit.groupby(right["question"]).all().mean())
            bias = point_estimates(option_bias(table))
            values |= {f"holdout_{name}": bias[name] for name in ("flip_rate", "rstd")}
            if table["answer"].nunique() == 2:  # true/false questions
                values["holdout_answer_rstd"] = float(hit.groupby(right["answer"]).mean().std(ddof=0))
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
    return [
        contrast(first, second, name, tables[first][name] - tables[second][name])
        for first, second, names in CONTRASTS
        if first in tables and second in tables
        for name in names
    ]


def at_chance(rows: Sequence[Row], holdout: pd.DataFrame) -> str | None:
    """A warning if no trained model is clearly better than guessing. `holdout` is any one model's table."""
    chance, questions = holdout["true"].mean(), holdout["question"].nunique()
    scored = [row for row in rows if row["metrics"]]
    best = max(row["metrics"]["holdout_accuracy"] for row in [row for row in scored if "sizes" in row] or scored)
    # Three standard errors, since this is the best of many rows.
    if best - chance >= max(LEAST_LEAD, 3 * (chance * (1 - chance) / questions) ** 0.5):
        return None
    return (
        f"This study is at chance, so it cannot say which training set is better: the best set scores {best:.1%} on "
        f"the holdout, within reach of guessing ({chance:.1%}) on {questions:,} questions. Use more questions, or a "
        "model that scores 65 to 85% on them."
    )
