"""The stages of the multiple-choice study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ralfit.data.mcq.items import McqItem
from ralfit.data.parquet import write_rows
from ralfit.evaluation.results import Row
from ralfit.model.provenance import record
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import items_in, questions_in
from ralfit.tasks.train import CHECKPOINT
from ralfit.thesis.mcq.sets import build_sets

SIZES = "sizes.json"


def set_file(name: str, side: str) -> str:
    return f"{name}-{side}.parquet"


@stage("dataset", 2, "seed", "study")
def study_sets(call: Call, questions: Ref) -> None:
    """Every set's training, test and holdout rows under one seed."""
    sizes = {}
    for name, parts in build_sets(questions_in(questions), call.config.seed, call.config.study).items():
        for side, items in parts._asdict().items():
            write_rows(call.out / set_file(name, side), McqItem, items)
        trained = {item.group for item in parts.train}
        sizes[name] = {side: len(items) for side, items in parts._asdict().items()}
        sizes[name]["leaked"] = sum(item.group in trained for item in parts.test)
    call.write_json(SIZES, sizes)


@stage("train", 1, "seed", "train", needs_device=True)
def study_train(call: Call, model: Ref, items: Ref, questions: Ref, ranks: Ref) -> None:
    """A LoRA that writes the right label."""
    from ralfit.methods.job import Job
    from ralfit.thesis.mcq.tuning import tune

    rows = items_in(items)
    ids = {item.question for item in rows}
    train, checkpoint = [each for each in questions_in(questions) if each.id in ids], call.space.scratch / CHECKPOINT
    tune(Job(call.load(model), call.config, train, (), call.out, ranks.json(RANKS), checkpoint=checkpoint), rows)
    record(call.out / "adapter", train, call.config.model)


@stage("evaluate", 2, needs_device=True)
def study_evaluate(call: Call, model: Ref, policy: Ref | None, sides: Mapping[str, Ref]) -> None:
    """A table for each part of a set. Of the training rows, it scores as many as there are test rows."""
    from ralfit.edits.policy import applied
    from ralfit.thesis.mcq.labels import label_table

    with applied(call.load(model), policy.path if policy else None) as lm:
        parts = {side: items_in(items) for side, items in sides.items()}
        for side, items in parts.items():
            scored = items[: len(parts["test"])] if side == "train" else items
            label_table(lm, scored).to_parquet(call.out / f"{side}.parquet")


@stage("report", 4)
def study_report(
    call: Call, title: str, sets: Ref, rows: Sequence[tuple[str, Mapping[int, Ref], Ref | None]], notices: list[str]
) -> None:
    """A row has a name, its scores by seed (none if it failed), and the first seed's adapter."""
    from pandas import read_parquet

    from ralfit.thesis.mcq.report import write_study
    from ralfit.thesis.mcq.table import at_chance, study_row

    table = []
    for name, seeds, policy in rows:
        scores = {n: {Path(x).stem: read_parquet(ref.path / x) for x in ref.manifest.files} for n, ref in seeds.items()}
        costs = Row(sizes=sets.json(SIZES)[name], train_seconds=round(policy.manifest.seconds, 1)) if policy else Row()
        table.append(study_row(name, scores) | costs if seeds else Row(name=name, metrics={}, failed=True))
    holdout = next(read_parquet(ref.path / "holdout.parquet") for _, seeds, _ in rows for ref in seeds.values())
    write_study(title, table, at_chance(table, holdout), notices, call.out)
