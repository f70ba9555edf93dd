"""The graph of one configuration. Asking for a result runs what it needs, so every flow composes the same tasks."""

from typing import Any

from prefect import Task

from ralfit.config import Config
from ralfit.data.ordinary import ANCHORS, HELD_OUT, MAX_ANCHORS, SELECTION, SELECTION_QUESTIONS
from ralfit.evaluation.plan import ASPECTS, judged_aspects, measures
from ralfit.flows.runner import Runner
from ralfit.methods.table import METHODS
from ralfit.storage.artifacts import Ref
from ralfit.tasks import allocate, dataset, evaluate, extract, probe, report, train
from ralfit.tasks.stage import Scope


class Pipeline:
    """Task names are `<stage>[-<what>][-<label>][-fold<n>]`. `label` tells apart the configurations of one run, and
    `variant` those that differ only in their method, which share data, probes, references and base scores."""

    def __init__(self, runner: Runner, config: Config, label: str = "", variant: str = "") -> None:
        self.runner, self.config, self.label, self.variant = runner, config, label, variant
        self.scope = Scope(runner.session, config)
        self.method = METHODS[config.method.name]

    def dataset(self) -> Ref | None:
        return self._call(dataset.dataset, self._name("dataset"))

    def folds(self) -> range:
        data = self.dataset()
        return range(len(data.json("card.json")["folds"]) if data else 0)

    def modules(self) -> Ref | None:
        return self._call(extract.modules, self._name("extract-modules"))

    def probes(self, fold: int) -> list[Ref | None]:
        inputs = {"dataset": self.dataset(), "modules": (modules := self.modules()), "fold": fold}
        activations = self._call(extract.extract, self._name("extract", fold), **inputs)
        names = [site.name for site in extract.survey_in(modules).sites] if modules else []
        shared = {"activations": activations, "batches": probe.ProbeBatches(names)}
        calls = {self._name(f"probe-{name}", fold): shared | {"module": name} for name in names}
        return self.runner.fan_out(probe.probe, self.scope, calls)

    def ranks(self, fold: int) -> Ref | None:
        probes = [] if self.method.ranks == "uniform" else self.probes(fold)
        inputs = {"modules": self.modules(), "probes": probes, "shuffled": self.method.ranks == "shuffled"}
        return self._call(allocate.allocate, self._name("allocate", fold, own=True), **inputs)

    def ordinary(self, purpose: str, source: str, limit: int) -> Ref | None:
        return self._call(dataset.ordinary, self._name(f"dataset-{purpose}"), source=source, limit=limit)

    def training_set(self, fold: int) -> list[Ref | None]:
        options, parts = self.config.train, []
        if options.anchor:
            ordinary = self.ordinary("anchors", options.anchor_data or ANCHORS, MAX_ANCHORS)
            parts.append(self._call(train.anchors, self._name("train-anchors"), ordinary=ordinary))
        return [
            *parts,
            self._call(train.reference, self._name("train-reference", fold), dataset=self.dataset(), fold=fold),
        ]

    def policy(self, fold: int) -> Ref | None:
        inputs: dict[str, Any] = {"dataset": self.dataset(), "fold": fold}
        if self.method.ranks:
            inputs["ranks"] = self.ranks(fold)
        if self.method.training_set:
            inputs["training_set"] = self.training_set(fold)
        if self.config.train.select == "validation":
            inputs["ordinary"] = self.ordinary("selection", SELECTION, SELECTION_QUESTIONS)
        done: list[Ref | None] = []
        for step in self.method.steps:
            stage = "train" if step == self.method.steps[-1] else f"train-{step.partition('.')[2].replace('_', '-')}"
            done.append(
                self._call(train.train, self._name(stage, fold, own=True), step=step, earlier=[*done], **inputs)
            )
        return done[-1]

    def scores(self, fold: int, tuned: bool) -> dict[str, Ref | None]:
        """Each measure's table, for the base model or for the fold's policy."""
        options, tables = self.config.eval, {}
        policy = {"policy": self.policy(fold)} if tuned else {}
        for measure, plan in measures(self.config).items():
            per_fold = tuned or plan.questions == "test"
            name = self._name(f"evaluate-{'tuned' if tuned else 'base'}-{measure}", fold if per_fold else None, tuned)
            inputs = dict(policy)
            if plan.questions == "test":
                inputs["questions"] = self.dataset()
            elif plan.questions == "ordinary":
                inputs["questions"] = self.ordinary("ordinary", options.ordinary or HELD_OUT, options.ordinary_limit)
            tables[measure] = self._call(evaluate.evaluate, name, measure=measure, fold=fold, **inputs)
        return tables

    def outputs(self) -> dict[str, Any]:
        """What a report reads, fold by fold."""
        each, folds = self.runner.each, self.folds()
        return {
            "dataset": self.dataset(),
            "policies": each(self.policy, folds),
            "base": each(lambda fold: self.scores(fold, tuned=False), folds),
            "tuned": each(lambda fold: self.scores(fold, tuned=True), folds),
        }

    def add_labels(self, outputs: dict[str, Any], aspect: str) -> None:
        """A judge takes the model's place in memory, so call this last, and for one aspect after the other."""
        for side in ("base", "tuned") if aspect in judged_aspects(self.config) else ():
            for fold, tables in enumerate(outputs[side]):
                name = self._name(f"evaluate-{side}-judge-{aspect}", fold, own=side == "tuned")
                inputs = {"dataset": self.dataset(), "generation": tables["generation"]}
                tables[f"judge-{aspect}"] = self._call(evaluate.judge, name, aspect=aspect, fold=fold, **inputs)

    def report(self) -> Ref | None:
        outputs = self.outputs()
        for aspect in ASPECTS:
            self.add_labels(outputs, aspect)
        ranks = [self.ranks(fold) for fold in self.folds() if self.method.ranks]
        return self._call(report.report, self._name("report", own=True), ranks=ranks, **outputs)

    def result(self) -> dict[str, Any]:
        """Run everything, and return what the run's record keeps."""
        summary, relative = self.report(), self.runner.relative
        policies = [ref for fold in self.folds() if (ref := self.policy(fold))]
        ranks = [ref for fold in self.folds() if self.method.ranks and (ref := self.ranks(fold))]
        return (summary.json(report.SUMMARY) if summary else {}) | {
            "ranks": [ref.json(allocate.RANKS) for ref in ranks],
            "adapters": [relative(ref, "adapter") for ref in policies if (ref.path / "adapter").is_dir()],
            "policies": list(map(relative, policies)),
            "report": summary and relative(summary, "report.html"),
        }

    def _name(self, stage: str, fold: int | None = None, own: bool = False) -> str:
        parts = [stage, self.label, self.variant if own else "", "" if fold is None else f"fold{fold}"]
        return "-".join(filter(None, parts))

    def _call(self, task: Task, name: str, **inputs: Any) -> Ref | None:
        return self.runner.call(task, self.scope, name, **inputs)
