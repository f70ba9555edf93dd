"""How much of the probes' accuracies, and of the ranks made from them, is noise."""

from collections.abc import Sequence

import pandas as pd

from ralfit.probing.allocation import ProbeRow


def probe_controls(folds: Sequence[Sequence[ProbeRow]]) -> dict[str, float]:
    """From each fold's probe rows. A figure that cannot be computed, as between uniform ranks, is left out."""
    rows = pd.DataFrame([{**row, "fold": fold} for fold, each in enumerate(folds) for row in each])
    if rows.empty:
        return {}
    values = {"accuracy": rows["accuracy"].mean(), "best_accuracy": rows["accuracy"].max()}
    if "shuffled" in rows:
        values |= {"shuffled_accuracy": rows["shuffled"].mean(), "best_shuffled_accuracy": rows["shuffled"].max()}
    if "resplit_rank" in rows:
        values["rank_shift"] = (rows["rank"] - rows["resplit_rank"]).abs().mean()
        values["rank_correlation"] = rows[["rank", "resplit_rank"]].corr("spearman").iloc[0, 1]
    if len(folds) > 1:
        by_fold = rows.pivot(index="module", columns="fold", values="rank").astype(float).corr("spearman")
        values["rank_correlation_between_folds"] = (
            by_fold.where(lambda t: t.index.values[:, None] < t.columns.values).stack().mean()
        )
    return {name: float(value) for name, value in values.items() if pd.notna(value)}
