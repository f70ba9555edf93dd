"""The stages of a run without Prefect or the store, for notebooks and for `ralfit eval`. See docs/python.md."""

from __future__ import annotations

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ralfit import preflight
from ralfit.config import Config, resolve
from ralfit.data.corpus import read_corpus
from ralfit.data.mcq.variants import build_variant
from ralfit.data.ordinary import ANCHORS, HELD_OUT, MAX_ANCHORS, SELECTION, SELECTION_QUESTIONS, read_ordinary
from ralfit.data.question import Question
from ralfit.edits.provenance import unseen_by
from ralfit.errors import InputError
from ralfit.evaluation.catalog import measures
from ralfit.methods.own_data import own_questions, own_source
from ralfit.methods.table import METHODS, steps
from ralfit.probing import allocation

if TYPE_CHECKING:  # these take seconds to import, and bad input should be refused before that
    from peft import LoraConfig

    from ralfit.evaluation.summary import Tables
    from ralfit.model.language_model import LanguageModel
    from ralfit.model.preparation import Split


class Tuner:
    """One model and one configuration. `options` are the keys of `--set`. The model loads when first needed."""

    def __init__(
        self, model: str | Path | None = None, recipe: str = "default", options: Mapping[str, Any] | None = None
    ) -> None:
        self.config = resolve(recipe, options, model=model)
        preflight.check(self.config)

    @cached_property
    def lm(self) -> LanguageModel:
        return load(self.config)

    def split(self, data: str | Path | None = None, fold: int = 0) -> Split:
        """The `train`, `validation` and `test` questions that `ralfit run --data` would use in this fold."""
        from ralfit.model.preparation import split_corpus

        config = self.config.changed({"data.source": str(data)} if data else {})
        return split_corpus(read_corpus(config.data, config.seed), config)[fold]

    def probe(self, questions: Sequence[Question]) -> dict[str, float]:
        """Each attention and FFN module's probe accuracy."""
        from ralfit.model.discovery import survey
        from ralfit.probing.activations import extract
        from ralfit.probing.probes import probe_next

        config, modules = self.config.changed({"probe.controls": False}), survey(self.lm.engine.model)
        results: dict[str, dict[str, float]] = {}
        with TemporaryDirectory() as folder:
            extract(self.lm, questions, config, path := Path(folder) / "activations.parquet")
            while waiting := [site.name for site in modules.sites if site.name not in results]:
                results |= probe_next(path, waiting, config)
        return {name: result["accuracy"] for name, result in results.items()}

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
        self.lora_config(ranks)  # refuses an unknown module before the reference pass
        train = own_questions(own, split.validation + split.test, config) if own else split.train
        job = Job(self.lm, config, train, split.validation, out, dict(ranks), logs=out)
        job.ordinary = read_ordinary(SELECTION, SELECTION_QUESTIONS, 0)
        if METHODS[config.method.name].training_set:
            items = build_variant(split.train, config.data.mcq, config.seed).items
            anchors = read_ordinary(options.anchor_data or ANCHORS, MAX_ANCHORS, 0) if options.anchor else []
            job.training_set = TrainingSet.of_questions(self.lm, split.train, items, options)
            job.training_set.anchors = anchor_rows(self.lm, anchors, options.prompt)
        out.mkdir(parents=True, exist_ok=True)
        *first, last = steps(config.method.name)
        with TemporaryDirectory() as folder:
            for step in first:
                step(replace(job, out=Path(folder)))
            last(replace(job, earlier=[Path(folder)]))
        return out / "adapter" if (out / "adapter").is_dir() else out

    def evaluate(self, questions: Sequence[Question], adapter: str | Path | None = None) -> dict[str, float]:
        """Every metric that the `eval` options ask for. Questions that the adapter was trained on are left out."""
        from ralfit.evaluation.intervals import point_estimates
        from ralfit.evaluation.summary import pooled

        folder = Path(adapter) if adapter else None
        unseen = unseen_by(folder, questions)
        return point_estimates(*pooled([self.measure(unseen, folder)], unseen).values())

    def measure(self, questions: Sequence[Question], adapter: Path | None = None) -> Tables:
        """The raw outputs behind `evaluate`, as a table for each measure."""
        from ralfit.edits.policy import applied
        from ralfit.evaluation.judges.judging import judged

        config = self.config
        ordinary = read_ordinary(config.eval.ordinary or HELD_OUT, config.eval.ordinary_limit, 0)
        sets = {"test": questions, "ordinary": ordinary, "own": []}
        with applied(self.lm, adapter) as lm:
            tables = {each.name: each.run(lm, sets[each.questions], config) for each in measures(config)}
        if config.eval.judge.kind == "model":
            del lm, self.lm  # a judge takes the model's place in memory
        for aspect in config.eval.judge.aspects:
            judge = partial(load, config.for_judge(aspect))
            tables[f"judge-{aspect}"] = judged(config, aspect, questions, tables["generation"], judge)
        return tables

    def ask(self, questions: Sequence[str], adapter: str | Path | None = None, max_tokens: int = 64) -> list[str]:
        """The model's greedy answers."""
        from ralfit.edits.policy import applied

        with applied(self.lm, Path(adapter) if adapter else None) as lm:
            asked = [Question("", "", text, (), ()) for text in questions]
            return lm.generate([lm.encoder.render(each, self.config.eval.prompt) for each in asked], max_tokens)


def load(config: Config) -> LanguageModel:
    from ralfit.model.language_model import LanguageModel

    gc.collect()  # a model holds cycles, and the last one must be gone before a judge loads
    return LanguageModel.load(config.model, config.runtime)
