"""The data set for a refit: every question of a cross-validated run, as one training fold."""

import json

from ralfit.data.mcq.items import McqItem
from ralfit.data.mcq.variants import build_variant
from ralfit.data.parquet import write_rows
from ralfit.data.question import Question
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage


@stage
def all_questions(scope: Scope, dataset: Ref) -> Work:
    config, folds = scope.config, range(len(dataset.json("card.json")["folds"]))
    everything = dataset.only(*(part(fold, name) for fold in folds for name in ("train", "validation", "test")))

    def build(space: Workspace) -> None:
        questions = list({question.id: question for question in questions_in(everything)}.values())
        # Validation questions are now trained on too. The limits on refusals and drift still use held-out ones.
        validation = questions_in(dataset.only(part(0, "validation")))
        write_rows(space.out / part(0, "train"), Question, questions)
        write_rows(space.out / part(0, "validation"), Question, validation)
        write_rows(space.out / part(0, "mcq"), McqItem, build_variant(questions, config.data.mcq, config.seed).items)
        sizes = {"train": len(questions), "validation": len(validation), "test": 0}
        (space.out / "card.json").write_text(json.dumps(dataset.json("card.json") | {"folds": [sizes]}, indent=2))

    return Work(CacheKey("dataset", 1, {"mcq": config.data.mcq, "seed": config.seed}, {"questions": everything}), build)
