"""The train stage: the reference pass that all methods share, and one step of a method."""

from collections.abc import Sequence
from importlib import import_module

from ralfit.config import Config
from ralfit.config.data import DataConfig
from ralfit.config.methods import OwnData
from ralfit.data.corpus import is_remote, read_corpus
from ralfit.data.identity import overlapping, shuffled
from ralfit.data.mcq.items import McqItem
from ralfit.data.parquet import read_rows
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.methods.table import METHODS
from ralfit.progress import notice
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage


@stage
def reference(scope: Scope, dataset: Ref, fold: int) -> Work:
    config = scope.config
    inputs = {"questions": dataset.only(part(fold, "train"))}
    if config.train.mcq:
        inputs["mcq"] = dataset.only(part(fold, "mcq"))

    def build(space: Workspace) -> None:
        from ralfit.training.training_set import TrainingSet, answer_rows, choice_rows

        lm = scope.session.lm(config, space)
        items = read_rows(dataset.path / part(fold, "mcq"), McqItem) if config.train.mcq else []
        answers = answer_rows(lm, questions_in(inputs["questions"]), config.train)
        TrainingSet(answers, choice_rows(lm, items), []).save(space.out)

    options = config.train.model_dump(include={"prompt", "pairs"}) | {"scored": config.train.reference > 0}
    return Work(CacheKey("train", 1, options, {**inputs, **scope.session.model_inputs(config)}), build, True)


@stage
def anchors(scope: Scope, ordinary: Ref) -> Work:
    config = scope.config

    def build(space: Workspace) -> None:
        from ralfit.training.training_set import TrainingSet, anchor_rows

        rows = anchor_rows(scope.session.lm(config, space), questions_in(ordinary), config.train.prompt)
        TrainingSet([], [], rows).save(space.out)

    inputs: dict[str, Ref | str] = {"ordinary": ordinary, **scope.session.model_inputs(config)}
    return Work(CacheKey("train", 2, {"prompt": config.train.prompt}, inputs), build, True)


@stage
def train(
    scope: Scope,
    dataset: Ref,
    fold: int,
    step: str,
    earlier: Sequence[Ref] = (),
    training_set: Sequence[Ref] = (),
    ranks: Ref | None = None,
    ordinary: Ref | None = None,
) -> Work:
    config, method = scope.config, METHODS[scope.config.method.name]
    settings = config.method.own
    inputs = {name: dataset.only(part(fold, name)) for name in ("train", "validation")}
    inputs |= {f"earlier{number}": ref for number, ref in enumerate(earlier)}
    inputs |= {f"training_set{number}": ref for number, ref in enumerate(training_set)}
    inputs |= {name: ref for name, ref in (("ranks", ranks and ranks.only(RANKS)), ("ordinary", ordinary)) if ref}
    own = _OwnData(settings, config) if isinstance(settings, OwnData) and settings.data else None
    # The test questions decide which of a method's own are left out.
    outside: dict[str, Ref | str] = {"own": own.digest, "test": dataset.only(part(fold, "test"))} if own else {}

    def build(space: Workspace) -> None:
        from ralfit.methods.job import Job
        from ralfit.training.training_set import TrainingSet

        job = Job(
            scope.session.lm(config, space),
            config,
            own.without(dataset.only(part(fold, "validation"), part(fold, "test")))
            if own
            else questions_in(inputs["train"]),
            questions_in(inputs["validation"]),
            space.out,
            ranks=ranks.json(RANKS) if ranks else {},
            training_set=TrainingSet.load(*(ref.path for ref in training_set)) if training_set else None,
            ordinary=questions_in(ordinary) if ordinary else (),
            earlier=[ref.path for ref in earlier],
            checkpoint=space.scratch / "checkpoint.safetensors",
            logs=scope.session.store.root / "trackers" / scope.session.run / space.scratch.name,
        )
        file, function = step.split(".")
        getattr(import_module(f"ralfit.methods.{file}"), function)(job)

    options = {
        "step": step,
        "train": config.train.model_dump(exclude={"anchor_data"}),
        "method": settings.model_dump(mode="json", exclude={"data"}),
        "seed": config.seed,
    }
    recipe = CacheKey("train", method.version, options, {**inputs, **outside, **scope.session.model_inputs(config)})
    return Work(recipe, build, needs_device=True)


class _OwnData:
    """Questions from another source, in place of the fold's. A file counts by its content, a Hub name by itself."""

    def __init__(self, settings: OwnData, config: Config) -> None:
        self.data, self.config = DataConfig(source=str(settings.data), limit=settings.questions), config
        self.local = None if is_remote(self.data.source) else read_corpus(self.data, config.seed)
        self.digest = self.local.digest if self.local else self.data.source

    def without(self, held_out: Ref) -> list[Question]:
        from ralfit.model.preparation import fitting

        questions = (self.local or read_corpus(self.data, self.config.seed)).questions
        repeats = overlapping(questions, questions_in(held_out))
        if len(repeats) == len(questions):
            raise InputError(f"every question in {self.data.source} is a validation or test question")
        if repeats:
            notice(f"{len(repeats)} questions of {self.data.source} are validation or test questions, and left out.")
        kept = [question for question in questions if question.id not in repeats]
        return shuffled(fitting(kept, self.config), self.config.seed, "own")
