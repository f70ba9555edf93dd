"""The report stage: metrics from the stored tables."""

import json
from collections.abc import Mapping, Sequence

from ralfit.storage.artifacts import Recipe, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.evaluate import TABLE
from ralfit.tasks.stage import Scope, Work, stage

SUMMARY = "summary.json"

Tables = Sequence[Mapping[str, Ref]]  # per fold, by measure


@stage
def report(
    scope: Scope, dataset: Ref, base: Tables, tuned: Tables, policies: Sequence[Ref], ranks: Sequence[Ref]
) -> Work:
    sides = {"base": base, "tuned": tuned}
    inputs = {"dataset": dataset}
    inputs |= {f"{s}-{m}-fold{f}": ref for s in sides for f, refs in enumerate(sides[s]) for m, ref in refs.items()}
    inputs |= {f"policy{fold}": ref for fold, ref in enumerate(policies)}
    inputs |= {f"ranks{fold}": ref for fold, ref in enumerate(ranks)}

    def build(space: Workspace) -> None:
        import pandas as pd

        from ralfit.evaluation.metrics import means, multiple_choice

        metrics = {}
        for side, folds in sides.items():
            table = multiple_choice(pd.concat(pd.read_parquet(refs["answers"].path / TABLE) for refs in folds))
            metrics[side] = {name: float(value[0]) for name, value in means(table).items()}
        (space.out / SUMMARY).write_text(json.dumps({"metrics": metrics}, indent=2))

    return Work(Recipe("report", 1, {}, inputs), build)
