"""The stages of a run without Prefect or the store, for notebooks and for `ralfit eval`. See docs/python.md."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ralfit import preflight
from ralfit.config import Config, resolve
from ralfit.data.corpus import Corpus, read_corpus
from ralfit.data.mcq.variants import build_variant
from ralfit.data.ordinary import ANCHORS, HELD_OUT, MAX_ANCHORS, SELECTION, SELECTION_QUESTIONS, read_ordinary
from ralfit.data.own_answer import OwnAnswer, is_recall, with_false_answers, worth_probing
from ralfit.data.prompts import as_served
from ralfit.data.question import Question
from ralfit.data.shortcuts import best_rule
from ralfit.errors import InputError
from ralfit.evaluation.catalog import measures
from ralfit.evaluation.judges.judging import ANSWERS, judged
from ralfit.evaluation.results import Metrics, Summary
from ralfit.methods.inputs import inputs_of
from ralfit.methods.own_data import own_questions, own_source
from ralfit.methods.table import METHODS, steps
from ralfit.model.provenance import check_adapter, trained_links, unseen_by
from ralfit.model.source import model_folder
from ralfit.probing import allocation
from ralfit.probing.chances import ChanceProbe
from ralfit.progress import collecting, notice

if TYPE_CHECKING:  # these take seconds to import, and bad input should be refused before that
    from pandas import DataFrame
    from peft import LoraConfig

    from ralfit.evaluation.scores import Scores
    from ralfit.model.language_model import LanguageModel
    from ralfit.model.preparation import Split
    from ralfit.shipping.card import Exported

    # The last covers a list of dicts and a `datasets.Dataset`.
    type Data = str | Path | DataFrame | Iterable[Mapping[str, Any]]


class Tuner:
    """One model and one configuration. `options` are the keys of `--set`. The model loads when first needed."""

    def __init__(
        self,
        model: str | Path | None = None,
        recipe: str = "default",
        options: Mapping[str, Any] | None = None,
        adapter: str | Path | None = None,
    ) -> None:
        """Training continues from the `adapter`, if one is given."""
        self.config = resolve(recipe, options, model=model, adapter=adapter)
        preflight.check(self.config)
        preflight.try_judges(self.config)
        self._own: dict[Question, OwnAnswer] = {}
        self._doubts: dict[str, float] = {}

    @cached_property
    def lm(self) -> LanguageModel:
        return load(self.config)

    def questions(self, data: Data | None = None) -> list[Question]:
        """All that `ralfit eval --data` would score."""
        from ralfit.model.preparation import fitting

        return fitting(self._read(data).questions, self.config)

    def split(self, data: Data | None = None, fold: int = 0) -> Split:
        """The `train`, `validation` and `test` questions that `ralfit run --data` would use in this fold."""
        from ralfit.model.preparation import split_corpus

        return split_corpus(self._read(data), self.config)[fold]

    def sample(self, questions: Sequence[Question]) -> list[OwnAnswer]:
        """The base model's own answers, each with its grade. A question is asked only once."""
        from ralfit.training.sampling import sample

        new = [question for question in questions if question not in self._own]
        self._own.update(zip(new, sample(self.lm, new, self.config), strict=True))
        return [self._own[question] for question in questions]

    def probe(self, questions: Sequence[Question]) -> dict[str, float]:
        """Each attention and FFN module's probe accuracy."""
        from ralfit.model.discovery import survey
        from ralfit.probing.activations import extract
        from ralfit.probing.doubts import doubts
        from ralfit.probing.probes import probe_next

        inputs = inputs_of(self.config, questions)
        config, modules = self.config.changed({"probe.controls": False}), survey(self.lm.engine.model)
        results: dict[str, dict[str, float]] = {}
        with TemporaryDirectory() as folder:
            own = self.sample(worth_probing(questions) if inputs.written else questions) if inputs.own_answers else ()
            extract(self.lm, questions, config, path := Path(folder) / "activations.parquet", own)
            while waiting := [site.name for site in modules.sites if site.name not in results]:
                results |= probe_next(path, waiting, config)
            accuracies = {name: result["accuracy"] for name, result in results.items()}
            self._doubts |= doubts(path, accuracies) if inputs.doubts else {}
        return accuracies

    def allocate(self, accuracies: Mapping[str, float] | None = None) -> dict[str, int]:
        """The rank of each target matrix. Without accuracies, or for a method that uses none, the ranks are uniform."""
        from ralfit.model.discovery import survey

        kind = METHODS[self.config.method.name].ranks
        used, shuffle = None if kind == "uniform" else accuracies, self.config.seed if kind == "shuffled" else None
        return allocation.allocate(survey(self.lm.engine.model), used, self.config.allocate, shuffle)

    def lora_config(self, ranks: Mapping[str, int]) -> LoraConfig:
        """For `get_peft_model`, or any trainer that takes a PEFT config."""
        from ralfit.edits.lora import lora_config

        return lora_config(self.lm.engine.model, ranks, self.config.train.lora_scale, self.config.train.lora_dropout)

    def train(self, split: Split, ranks: Mapping[str, int], out: str | Path) -> Path:
        """Run the method into the new folder `out`. Returns the PEFT adapter, or `out` for a method that makes none."""
        from ralfit.methods.job import Job
        from ralfit.training.training_set import TrainingSet, anchor_rows

        config, options, out, own = self.config, self.config.train, Path(out), own_source(self.config)
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty")
        if not (options.start or any(ranks.values())):
            raise InputError("every rank is 0, so there is nothing to train")
        inputs = inputs_of(config, split.train)
        if not options.start:
            self.lora_config(ranks)  # refuses an unknown module before the reference pass
        train = own_questions(own, split.validation + split.test, config) if own else split.train
        job = Job(self.lm, config, train, split.validation, out, dict(ranks), logs=out, written=inputs.written)
        if options.select == "validation":
            job.ordinary = read_ordinary(SELECTION, SELECTION_QUESTIONS, 0, split.test)
        if inputs.own_answers:
            learnt_from = list(filter(is_recall, split.train)) if inputs.written else split.train
            job.own = self.sample(split.validation) + self.sample(learnt_from)
        if inputs.doubts and any(is_recall(each) and each.id not in self._doubts for each in split.train):
            self.probe(split.train)
        job.doubts = self._doubts
        if options.anchor and METHODS[config.method.name].training_set:
            job.anchors = read_ordinary(options.anchor_data or ANCHORS, MAX_ANCHORS, 0, split.test)
        if inputs.training_set:
            items = build_variant(split.train, config.data.mcq, config.seed).items
            listed = with_false_answers(split.train, () if inputs.written else job.own)
            job.training_set = TrainingSet.of_questions(self.lm, listed, items, options)
            job.training_set.anchors = anchor_rows(self.lm, job.anchors, options.prompt)
        out.mkdir(parents=True, exist_ok=True)
        *first, last = steps(config.method.name)
        with TemporaryDirectory() as folder:
            for step in first:
                replace(job, out=Path(folder)).run(step)
            replace(job, earlier=[Path(folder)]).run(last)
        return out / "adapter" if (out / "adapter").is_dir() else out

    def fit_chances(self, split: Split, adapter: str | Path) -> ChanceProbe:
        """The probe for `chances` and `scores`. `split` is the one that the adapter was trained on."""
        from ralfit.training.chances import fit_chances

        check_adapter(folder := Path(adapter).expanduser(), self.config.model)
        return fit_chances(self.lm, folder, split.train, split.validation, self.config)

    def evaluate(self, questions: Sequence[Question], adapter: str | Path | None = None) -> Metrics:
        """Every metric that the `eval` options ask for. Questions that the adapter was trained on are left out."""
        from ralfit.evaluation.scores import pooled
        from ralfit.evaluation.summary import metrics_of

        scores = self.scores(self.unseen(questions, adapter), adapter, with_base=False)
        return metrics_of(pooled(scores, scores.tuned))

    def compare(self, questions: Sequence[Question], adapter: str | Path) -> Summary:
        """The base and the tuned model side by side, with intervals and a verdict."""
        from ralfit.evaluation.summary import summarise

        with collecting() as notices:
            scores = self.scores(self.unseen(questions, adapter), adapter)
        return summarise(scores, notices)

    def unseen(self, questions: Sequence[Question], adapter: str | Path | None) -> list[Question]:
        """Checks the adapter, and leaves out the questions that it or the model was trained on."""
        if folder := Path(adapter).expanduser() if adapter else None:
            check_adapter(folder, self.config.model)
        return unseen_by(self.config.model, folder, questions)

    def scores(
        self,
        questions: Sequence[Question],
        adapter: str | Path | None,
        with_base: bool = True,
        probe: ChanceProbe | None = None,
    ) -> Scores:
        """The raw outputs behind `evaluate` and `compare`, as a table for each measure. Give it `unseen` questions."""
        from ralfit.edits.policy import applied
        from ralfit.evaluation.scores import Scores

        config, folder = self.config, Path(adapter).expanduser() if adapter else None
        ordinary = read_ordinary(config.eval.ordinary or HELD_OUT, config.eval.ordinary_limit, 0)
        sets = {"test": questions, "ordinary": ordinary, "own": []}

        def tables(policy: Path | None, is_base: bool) -> dict[str, DataFrame]:
            wanted = [each for each in measures(config) if is_base or not each.baseline]
            with applied(self.lm, policy) as lm:
                return {each.name: each.table(lm, sets[each.questions], config) for each in wanted}

        base, tuned = [tables(None, True)] if with_base else [], [tables(folder, False)]
        if probe and (written := tuned[0].get("written")) is not None and not written.empty:
            written["chance"] = self._chances(questions, list(written["response"]), folder, probe)
        if config.eval.judge.kind == "model":
            del self.lm  # a judge takes the model's place in memory
        add_labels(config, questions, base + tuned)
        trained = trained_links(model_folder(config.model), folder)
        return Scores(questions, base, tuned, dict.fromkeys((q.id for q in questions), best_rule(questions)), trained)

    def ask(
        self, questions: Sequence[str], adapter: str | Path | None = None, context: str = "", style: str | None = None
    ) -> list[str]:
        """The model's greedy answers, as it would be served unless a prompt `style` is given."""
        from ralfit.edits.policy import applied

        asked = self._as_served(questions, context)
        with applied(self.lm, Path(adapter) if adapter else None) as lm:
            examples = [lm.encoder.render(each, style or lm.encoder.written_style) for each in asked]
            return lm.generate(examples, self.config.eval.generate_tokens)

    def chances(
        self,
        questions: Sequence[str],
        answers: Sequence[str],
        adapter: str | Path,
        probe: ChanceProbe,
        context: str = "",
    ) -> list[float]:
        """For each answer that `ask` gave with this adapter, the chance that it is right. NaN for a decline."""
        if len(questions) != len(answers):
            raise InputError(f"there are {len(questions)} questions and {len(answers)} answers")
        return self._chances(self._as_served(questions, context), answers, Path(adapter).expanduser(), probe)

    def export(
        self,
        adapter: str | Path,
        out: str | Path,
        format: str = "portable",
        summary: Summary | None = None,
        questions: Sequence[Question] = (),
        overwrite: bool = False,
    ) -> Exported:
        """`summary`, from `compare`, goes on the card. The card's prompt takes its form from `questions`."""
        from ralfit.shipping.card import measured
        from ralfit.shipping.export import export

        folder, config = Path(adapter).expanduser(), self.config
        check_adapter(folder, config.model)
        if not (folder / "adapter_config.json").is_file():
            raise InputError(f"{folder} is not a LoRA adapter; give the path that `train` returned")
        vars(self).pop("lm", None)  # the export loads the model in a precision of its own
        gc.collect()
        usual = as_served(Question("", "", "", (), (), context="{context}" if config.data.layout else ""), config.data)
        facts = measured(summary) if summary else {}
        return export(config, folder, format, Path(out).expanduser(), facts, questions or [usual], overwrite=overwrite)

    def _as_served(self, texts: Sequence[str], context: str) -> list[Question]:
        return [as_served(Question("", "", text, (), (), context=context), self.config.data) for text in texts]

    def _chances(
        self, questions: Sequence[Question], answers: Sequence[str], adapter: Path | None, probe: ChanceProbe
    ) -> list[float]:
        from ralfit.edits.policy import applied
        from ralfit.evaluation.grading import grade

        declined = [
            grade(*each, self.config.data.decline) == "declined" for each in zip(questions, answers, strict=True)
        ]
        with applied(self.lm, adapter) as lm:
            return probe.chances(lm, questions, answers, declined)

    def _read(self, data: Data | None) -> Corpus:
        with TemporaryDirectory() as folder:
            if data is not None and not isinstance(data, str | Path):
                from pandas import DataFrame

                rows, data = data, Path(folder) / "rows.jsonl"
                (rows if isinstance(rows, DataFrame) else DataFrame(list(rows), dtype=object)).to_json(
                    data, orient="records", lines=True
                )
            corpus = read_corpus(self.config.changed({"data.source": str(data)} if data else {}).data, self.config.seed)
        for message in corpus.notices:
            notice(message)
        return corpus


def add_labels(config: Config, questions: Sequence[Question], models: Sequence[dict[str, DataFrame]]) -> None:
    """Adds each judge's labels to each model's tables. A judge that runs here loads once."""
    from ralfit.evaluation.grading import too_long_to_match

    matched = "written" in models[0] and "right" not in config.eval.judge.aspects
    if matched and (doubt := too_long_to_match(questions)):
        notice(doubt)
    for aspect in config.eval.judge.aspects:
        judge = cache(partial(load, config.for_judge(aspect)))
        for tables in models:
            if ANSWERS[aspect] in tables:
                tables[f"judge-{aspect}"] = judged(config, aspect, questions, tables[ANSWERS[aspect]], judge)


def load(config: Config) -> LanguageModel:
    from ralfit.model.language_model import LanguageModel

    gc.collect()  # a model holds cycles, and the last one must be gone before a judge loads
    return LanguageModel.load(config.model, config.runtime)
