"""The stages of the multiple-choice study."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ralfit.data.mcq.items import McqItem
from ralfit.data.mcq.study import Parts, build_sets
from ralfit.data.parquet import read_rows, write_rows
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage

SIZES = "sizes.json"


def _file(name: str, side: str) -> str:
    return f"{name}-{side}.parquet"


@stage
def study_sets(scope: Scope, dataset: Ref) -> Work:
    """Every set's training, test and holdout rows under one seed."""
    questions, seed = dataset.only(part(0, "test")), scope.config.seed

    def build(space: Workspace) -> None:
        sizes = {}
        for name, parts in build_sets(questions_in(questions), seed).items():
            for side, items in parts._asdict().items():
                write_rows(space.out / _file(name, side), McqItem, items)
            trained = {item.group for item in parts.train}
            sizes[name] = {side: len(items) for side, items in parts._asdict().items()}
            sizes[name]["leaked"] = sum(item.group in trained for item in parts.test)
        (space.out / SIZES).write_text(json.dumps(sizes, indent=2))

    return Work(CacheKey("dataset", 1, {"study": seed}, {"questions": questions}), build)


@stage
def study_train(scope: Scope, sets: Ref, dataset: Ref, subset: str, ranks: Ref) -> Work:
    config, file = scope.config, _file(subset, "train")

    def build(space: Workspace) -> None:
        from ralfit.methods.job import Job
        from ralfit.methods.labels import tune

        items = read_rows(sets.path / file, McqItem)
        ids = {item.question for item in items}
        questions = [each for each in questions_in(dataset.only(part(0, "test"))) if each.id in ids]
        lm, checkpoint = scope.session.lm(config, space), space.scratch / "checkpoint.safetensors"
        tune(Job(lm, config, questions, (), space.out, ranks.json(RANKS), checkpoint=checkpoint), items)

    options = {"step": "labels.tune", "train": config.train.model_dump(exclude={"anchor_data"}), "seed": config.seed}
    inputs = {"items": sets.only(file), "ranks": ranks.only(RANKS)}
    return Work(
        CacheKey("train", 1, options, {**inputs, **scope.session.model_inputs(config)}), build, needs_device=True
    )


@stage
def study_evaluate(scope: Scope, sets: Ref, subset: str, policy: Ref | None = None) -> Work:
    """A table for each part of the set. The base model has no training part."""
    sides = [side for side in Parts._fields if policy or side != "train"]

    def build(space: Workspace) -> None:
        from ralfit.edits.policy import applied
        from ralfit.evaluation.study.labels import label_table

        with applied(scope.session.lm(scope.config, space), policy.path if policy else None) as lm:
            for side in sides:
                items = read_rows(sets.path / _file(subset, side), McqItem)
                label_table(lm, items, write=side != "train").to_parquet(space.out / f"{side}.parquet")

    inputs = {side: sets.only(_file(subset, side)) for side in sides} | ({"policy": policy} if policy else {})
    recipe = CacheKey("evaluate", 1, {"measure": "study"}, {**inputs, **scope.session.model_inputs(scope.config)})
    return Work(recipe, build, needs_device=True)


@stage
def study_report(scope: Scope, sets: Ref, rows: Mapping[str, Sequence[Mapping[str, Any]]]) -> Work:
    """A row holds, for each seed, its `seed`, `scores` and any `policy`; a row that failed holds nothing."""
    config = scope.config
    title = f"Multiple-choice study: {Path(config.model.name).name} on {Path(config.data.source).name}"
    inputs = {f"{name}-seed{run['seed']}": run["scores"] for name, runs in rows.items() for run in runs}
    trained = {name: runs[0]["policy"] for name, runs in rows.items() if runs and "policy" in runs[0]}
    seconds = {name: round(ref.manifest.seconds, 1) for name, ref in trained.items()}

    def build(space: Workspace) -> None:
        import pandas as pd

        from ralfit.evaluation.study.table import part_metrics, pride_metrics, study_row
        from ralfit.report.study import write_study

        def tables(ref: Ref) -> dict[str, pd.DataFrame]:
            return {Path(file).stem: pd.read_parquet(ref.path / file) for file in ref.manifest.files}

        table = []
        for name, runs in rows.items():
            measure = pride_metrics if name.startswith("pride") else part_metrics
            row = study_row(name, {run["seed"]: measure(tables(run["scores"])) for run in runs})
            costs = {"sizes": sets.json(SIZES)[name], "train_seconds": seconds[name]} if name in seconds else {}
            table.append(row | costs if runs else {"name": name, "metrics": {}, "failed": True})
        notices = dict.fromkeys(each for ref in (sets, *inputs.values()) for each in ref.manifest.notices)
        write_study(title, table, list(notices), space.out)

    options = {"title": title, "rows": list(rows), "seconds": seconds}
    return Work(CacheKey("report", 1, options, inputs | {"sets": sets}), build)
