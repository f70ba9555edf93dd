"""The graph of one configuration, which every flow composes."""

from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ralfit.config import Config, dotted
from ralfit.data.ordinary import ANCHORS, HELD_OUT, MAX_ANCHORS, SELECTION, SELECTION_QUESTIONS
from ralfit.evaluation.catalog import measures
from ralfit.evaluation.harness.files import benchmark_files
from ralfit.evaluation.judges.endpoint import Endpoint
from ralfit.evaluation.judges.judging import ANSWERS
from ralfit.evaluation.measures.benchmark import PREFIX
from ralfit.evaluation.metric import Measure
from ralfit.evaluation.results import RunResult
from ralfit.flows.runner import Failed, Outcome, Runner
from ralfit.methods.inputs import Inputs, inputs_of
from ralfit.methods.own_data import own_source
from ralfit.methods.table import METHODS
from ralfit.model.sites import ModuleMap, Site
from ralfit.runtime.stage import Outside, Stage
from ralfit.storage.finished import CHANCES_TASK
from ralfit.storage.keys import digest_of
from ralfit.storage.models import MODEL, adapter_identity, machine_identity, model_identity
from ralfit.tasks import allocate, chances, dataset, evaluate, extract, probe, report, sample, train
from ralfit.tasks.dataset import part


class Fold(NamedTuple):
    ranks: Outcome | None
    policy: Outcome
    base: dict[str, Outcome]  # by measure
    tuned: dict[str, Outcome]


class Pipeline:
    """`label` tells the rows of a comparison apart. In a task's name, `{}` marks its place."""

    def __init__(self, runner: Runner, config: Config, label: str = "") -> None:
        self.runner, self.config, self.label, self.store = runner, config, label, runner.session.store
        self.method, self.own = METHODS[config.method.name], f"-{label}" if label else ""
        self.identity = Outside(None, model_identity(self.store, config.model))
        self.adapter = Outside(None, adapter_identity(self.store, config.train.start))
        self._inputs: dict[str, Inputs] = {}

    def call(self, stage: Stage, name: str, **arguments: Any) -> Outcome:
        return self.runner.map(stage, self.config, {name: arguments}, self.label)[0]

    @cached_property
    def modules(self) -> Outcome:
        return self.call(extract.modules, "extract-modules{}", model=self.identity, machine=machine_identity())

    @property
    def model(self) -> Outcome:
        return self.modules.only(MODEL)

    @property
    def sites(self) -> list[Site]:
        return [] if isinstance(self.modules, Failed) else ModuleMap(**self.modules.json(extract.MODULES)).sites

    def dataset(self, split: bool = True) -> Outcome:
        data = dataset.corpus_input(self.config.data, self.config.seed)
        for notice in data.value.notices if data.value else ():
            self.runner.session.tell(notice)
        return self.call(
            dataset.dataset, "dataset{}", data=data, model=self.identity, adapter=self.adapter, split=split
        )

    def ordinary(self, purpose: str, source: str, limit: int, data: Outcome | None = None) -> Outcome:
        """Questions that will be trained on lose those that any fold of `data` tests."""
        given = {"data": dataset.ordinary_input(source, limit), "limit": limit}
        tested = data and data.only(*(part(fold, "test") for fold in fold_numbers(data)))
        return self.call(dataset.ordinary, f"dataset-{purpose}{{}}", tested=tested, **given)

    def inputs(self, data: Outcome, fold: int) -> Inputs:
        """Nearly every task of a fold depends on this, so its questions are read only once."""
        if isinstance(train := data.only(part(fold, "train")), Failed):
            return inputs_of(self.config, [])
        if train.digest not in self._inputs:
            self._inputs[train.digest] = inputs_of(self.config, dataset.questions_in(train))
        return self._inputs[train.digest]

    def sample(self, data: Outcome, fold: int, side: str = "train") -> Outcome | None:
        if not (inputs := self.inputs(data, fold)).own_answers:
            return None
        given = {"questions": data.only(part(fold, side)), "for_probes": inputs.written and side == "train"}
        return self.call(sample.sample, f"sample-{side}{{}}-fold{fold}", model=self.model, **given)

    def activations(self, data: Outcome, fold: int) -> Outcome:
        given = {"questions": data.only(part(fold, "train")), "own": self.sample(data, fold)}
        return self.call(extract.extract, f"extract{{}}-fold{fold}", model=self.model, **given)

    def doubts(self, data: Outcome, fold: int) -> Outcome:
        given = {"activations": self.activations(data, fold), "probes": self.probes(data, fold)}
        return self.call(probe.doubts, f"probe-doubts{{}}-fold{fold}", **given)

    def probes(self, data: Outcome, fold: int) -> dict[str, Outcome]:
        activations = self.activations(data, fold)
        names = [site.name for site in self.sites]
        shared = {"model": self.model, "activations": activations, "neighbours": Outside(probe.Neighbours(names))}
        calls = {f"probe-{name}{{}}-fold{fold}": shared | {"module": name} for name in names}
        return dict(
            zip(
                names,
                self.runner.map(probe.probe, self.config, calls, self.label, f"probe{self.own}-fold{fold}"),
                strict=True,
            )
        )

    def ranks(self, data: Outcome, fold: int) -> Outcome:
        # With no matrix to adapt, the task fails at once, and not after the probes.
        hopeless = self.sites and not any(site.has_any(self.config.allocate.roles) for site in self.sites)
        return self.call(
            allocate.allocate,
            f"allocate{self.own}-fold{fold}",
            modules=self.modules.only(extract.MODULES),
            probes={} if hopeless or self.method.ranks == "uniform" else self.probes(data, fold),
            shuffle=self.config.seed if self.method.ranks == "shuffled" else None,
        )

    def new_ranks(self, data: Outcome, fold: int) -> Outcome | None:
        """None where the method needs none, or an earlier adapter brings its own."""
        return self.ranks(data, fold) if self.method.ranks and not self.config.train.start else None

    def training_set(self, data: Outcome, fold: int, anchors: Outcome | None) -> list[Outcome]:
        parts = [self.call(train.anchors, "train-anchors{}", model=self.model, questions=anchors)] if anchors else []
        own = None if self.inputs(data, fold).written else self.sample(data, fold)
        files = {"questions": data.only(part(fold, "train")), "mcq": data.only(part(fold, "mcq")), "own": own}
        return [*parts, self.call(train.reference, f"train-reference{{}}-fold{fold}", model=self.model, **files)]

    def policy(self, data: Outcome, fold: int, ranks: Outcome | None) -> Outcome:
        config, method, own = self.config, self.method, own_source(self.config)
        name, sides = method.trains_as or config.method.name, ["train", "validation", *(["test"] if own else [])]
        questions = {side: data.only(part(fold, side)) for side in sides}
        if config.train.select == "validation":
            questions["ordinary"] = self.ordinary("selection", SELECTION, SELECTION_QUESTIONS, data)
        if config.train.anchor and method.training_set:
            questions["anchors"] = self.ordinary("anchors", config.train.anchor_data or ANCHORS, MAX_ANCHORS, data)
        inputs = self.inputs(data, fold)
        reads = (*train.train.reads, f"method.options.{name}", *(sample.sample.reads if inputs.written else ()))
        stage = train.train._replace(version=method.version, reads=reads)
        shared = {
            "model": self.model,
            "questions": questions,
            "training_set": self.training_set(data, fold, questions.get("anchors")) if inputs.training_set else [],
            "ranks": ranks and ranks.only(allocate.RANKS),
            "own_data": own and dataset.corpus_input(own, config.seed),
            "written": inputs.written,
            "own": [ref for side in ("train", "validation") if (ref := self.sample(data, fold, side))],
            "doubts": self.doubts(data, fold) if inputs.doubts else None,
            "adapter": self.adapter,
        }
        done: list[Outcome] = []
        for number, task in enumerate([f"train-{method.first_step}", "train"] if method.first_step else ["train"]):
            done.append(
                self.call(stage, f"{task}{self.own}-fold{fold}", step=(name, number), earlier=[*done], **shared)
            )
        return done[-1]

    def chances(self, data: Outcome, policy: Outcome) -> None:
        """For the first fold, whose adapter `ralfit ask` and `ralfit eval` use."""
        if self.config.eval.chance_questions and self.inputs(data, 0).written:
            sides = {side: data.only(part(0, side)) for side in ("train", "validation")}
            self.call(chances.chances, CHANCES_TASK, model=self.model, policy=policy, **sides)

    def measure(self, measure: Measure, data: Outcome, fold: int, policy: Outcome | None) -> Outcome:
        """For the base model or for the fold's policy."""
        options = self.config.eval
        questions: Outcome | Outside = data.only(part(fold, "test"))
        if measure.questions == "ordinary":
            questions = self.ordinary("ordinary", options.ordinary or HELD_OUT, options.ordinary_limit)
        elif measure.questions == "own":  # a benchmark from the Hub counts by its name
            files = benchmark_files(measure.name.removeprefix(PREFIX), options.benchmark_data)
            digests = {split: self.store.remembered_digest(path) for split, path in files.items()}
            questions = Outside(None, digest_of([version("lm_eval"), digests]))
        name = f"evaluate-tuned-{measure.name}{self.own}" if policy else f"evaluate-base-{measure.name}{{}}"
        name += f"-fold{fold}" if policy or measure.questions == "test" else ""
        stage = evaluate.evaluate._replace(version=measure.version, reads=measure.reads)
        return self.call(
            stage, name, model=self.model, policy=policy, measure=Outside(measure, measure.name), questions=questions
        )

    def folds(self, data: Outcome) -> list[Fold]:
        wanted = measures(
            self.config, has_choices=isinstance(data, Failed) or data.json(dataset.CARD)["false_answers"] > 0
        )

        def run(fold: int) -> Fold:
            ranks = self.new_ranks(data, fold)
            policy = self.policy(data, fold, ranks)
            base = {each.name: self.measure(each, data, fold, None) for each in wanted}
            tuned = {each.name: self.measure(each, data, fold, policy) for each in wanted if not each.baseline}
            return Fold(ranks, policy, base, tuned)

        return self.runner.each(run, fold_numbers(data))

    def add_labels(self, data: Outcome, folds: list[Fold], aspect: str) -> None:
        """A judge takes the model's place in memory, so call this last, and for one aspect after the other."""
        options, config = self.config.eval.judge, self.config.for_judge(aspect)
        model = Pipeline(self.runner, config, f"judge-{aspect}{self.own}").model if options.kind == "model" else None
        judge: dict[str, Any] = {"model": model, "endpoint": None}
        if options.kind == "fitted":
            judge["fitted"] = Outside(None, adapter_identity(self.store, Path(config.model.name)))
        elif not model:
            judge["endpoint"] = Endpoint(options).place, config.model.name
        for number, fold in enumerate(folds):
            given = judge | {"aspect": aspect, "questions": data.only(part(number, "test"))}
            for name, tables in (
                (f"base-judge-{aspect}{{}}", fold.base),
                (f"tuned-judge-{aspect}{self.own}", fold.tuned),
            ):
                call = {f"evaluate-{name}-fold{number}": given | {"answers": tables[ANSWERS[aspect]]}}
                stage = evaluate.judge._replace(needs_device=bool(model))
                (tables[f"judge-{aspect}"],) = self.runner.map(stage, config, call, self.label)

    def result(self) -> RunResult:
        """Runs everything."""
        config, data, relative = self.config, self.runner.require(self.dataset()), self.store.relative
        folds = self.folds(data)
        self.chances(data, folds[0].policy)
        for aspect in config.eval.judge.aspects:
            self.add_labels(data, folds, aspect)
        shown = config.model_dump(
            include={"seed", "probe", "allocate", "train"}, exclude={"train": {"adapter", "anchor_data"}}
        )
        method = {"name": config.method.name} | config.method.own.model_dump(exclude={"data"})
        ranks, policies = [fold.ranks for fold in folds if fold.ranks], [fold.policy for fold in folds]
        page = self.call(
            report.report,
            "report",
            title=f"{config.method.name}: {subject(config)}",
            scores=stored_scores(data, folds),
            ranks=ranks,
            options=dotted({"method": method} | shown | {"eval.prompt": config.eval.prompt}),
            notices=sorted(self.runner.session.notices),
        )
        result, folders = self.reported(page), [self.runner.require(each).path for each in policies]
        return result | RunResult(
            ranks=[self.runner.require(each).json(allocate.RANKS) for each in ranks],
            adapters=[relative(folder / "adapter") for folder in folders if (folder / "adapter").is_dir()],
            policies=list(map(relative, folders)),
        )

    def reported(self, page: Outcome) -> RunResult:
        ref = self.runner.require(page)
        return ref.json(report.SUMMARY) | RunResult(report=self.store.relative(ref.path / report.PAGE))


def stored_scores(data: Outcome, folds: list[Fold]) -> evaluate.StoredScores:
    """With a `Failed` in the place of each table that is missing, which the runner looks for."""
    parts: Any = data, [fold.policy for fold in folds], [fold.base for fold in folds], [fold.tuned for fold in folds]
    return evaluate.StoredScores(*parts)


def fold_numbers(data: Outcome) -> range:
    return range(0 if isinstance(data, Failed) else len(data.json(dataset.CARD)["folds"]))


def subject(config: Config) -> str:
    return f"{Path(config.model.name).name} on {Path(config.data.source).name}"
