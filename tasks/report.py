"""The report stage: metrics, verdict and HTML page, from the stored tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ralfit.config import dotted
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.allocate import PROBES
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.evaluate import tables_in
from ralfit.tasks.stage import Scope, Work, stage

SUMMARY, HISTORY = "summary.json", "history.json"

Tables = Sequence[Mapping[str, Ref]]  # per fold, by measure


@stage
def report(
    scope: Scope, dataset: Ref, base: Tables, tuned: Tables, policies: Sequence[Ref], ranks: Sequence[Ref]
) -> Work:
    sides = {"base": base, "tuned": tuned}
    tested = dataset.only(*(part(fold, "test") for fold in range(len(base))))
    inputs = {"dataset": tested}
    inputs |= {f"{s}-{m}-fold{f}": ref for s in sides for f, refs in enumerate(sides[s]) for m, ref in refs.items()}
    inputs |= {f"policy{fold}": ref for fold, ref in enumerate(policies)}
    inputs |= {f"ranks{fold}": ref for fold, ref in enumerate(ranks)}

    config = scope.config
    shown = config.model_dump(include={"seed", "probe", "allocate", "train"}, exclude={"train": {"anchor_data"}})
    method = {"name": config.method.name} | config.method.own.model_dump()
    options = dotted({"method": method} | shown | {"eval.prompt": config.eval.prompt})

    def build(space: Workspace) -> None:
        from ralfit.report.run import Run, write_report

        run = Run(
            f"{config.method.name}: {Path(config.model.name).name} on {Path(config.data.source).name}",
            questions_in(tested),
            tables_in(base),
            tables_in(tuned),
            probes=[ref.json(PROBES) for ref in ranks],
            histories=[ref.json(HISTORY) if HISTORY in ref.manifest.files else {} for ref in policies],
            parameters=[ref.json("policy.json")["parameters"] for ref in policies],
            options=options,
        )
        write_report(run, space.out)

    return Work(CacheKey("report", 3, options, inputs), build)
