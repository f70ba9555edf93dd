"""The pieces of a run for a notebook: no Prefect, no store. See docs/python.md."""

import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from peft import LoraConfig

from ralfit import preflight
from ralfit.config import resolve
from ralfit.data.corpus import read_corpus
from ralfit.data.mcq.variants import build_variant
from ralfit.data.ordinary import ANCHORS, MAX_ANCHORS, SELECTION, SELECTION_QUESTIONS, read_ordinary
from ralfit.data.question import Question
from ralfit.edits import lora, policy
from ralfit.errors import InputError
from ralfit.evaluation.measures import answer_scores
from ralfit.evaluation.metrics import means, multiple_choice
from ralfit.evaluation.standalone import unseen_by
from ralfit.methods.job import Job
from ralfit.methods.lora import dpo
from ralfit.model.discovery import survey
from ralfit.model.language_model import LanguageModel
from ralfit.model.preparation import Split, split_corpus
from ralfit.probing import activations, allocation, probes
from ralfit.training.training_set import TrainingSet, anchor_rows, answer_rows, choice_rows


class Tuner:
    """One model and one configuration. `options` are the keys of `--set`. The model loads when first needed."""

    def __init__(
        self, model: str | None = None, recipe: str = "default", options: Mapping[str, Any] | None = None
    ) -> None:
        self.config = resolve(recipe, ({"model.name": str(model)} if model else {}) | dict(options or {}))
        preflight.check(self.config)

    @cached_property
    def lm(self) -> LanguageModel:
        return LanguageModel.load(self.config.model, self.config.runtime)

    def split(self, data: str | Path | None = None, fold: int = 0) -> Split:
        """The `train`, `validation` and `test` questions that `ralfit run --data` would use in this fold."""
        config = self.config.changed({"data.source": str(data)} if data else {})
        return split_corpus(read_corpus(config.data, config.seed), config)[fold]

    def probe(self, questions: Sequence[Question]) -> dict[str, float]:
        """Each attention and FFN module's probe accuracy."""
        config, engine = self.config, self.lm.engine
        sites, options = survey(engine.model).sites, config.probe.model_copy(update={"controls": False})
        accuracies: dict[str, float] = {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "activations.parquet"
            activations.extract(self.lm, questions, sites, config.train.probe_prompt, options.answers, path)
            while waiting := [site.name for site in sites[len(accuracies) :]]:
                batch = waiting[: probes.batch_size(path.stat().st_size / len(sites), engine.device.type)]
                results = probes.probe(
                    *activations.read_activations(path, batch), options, config.seed, engine.device.type
                )
                accuracies |= {name: result["accuracy"] for name, result in zip(batch, results, strict=True)}
        return accuracies

    def allocate(self, accuracies: Mapping[str, float] | None = None) -> dict[str, int]:
        """The rank of each target matrix. Without accuracies the ranks are uniform."""
        return allocation.allocate(survey(self.lm.engine.model), accuracies, self.config.allocate)

    def lora_config(self, ranks: Mapping[str, int]) -> LoraConfig:
        """For `get_peft_model`, or any trainer that takes a PEFT config."""
        options = self.config.train
        return lora.lora_config(self.lm.engine.model, ranks, options.lora_scale, options.lora_dropout)

    def train(self, split: Split, ranks: Mapping[str, int], out: str | Path) -> Path:
        """Train by the recipe into the new folder `out`, and return the PEFT adapter's path."""
        config, options, out = self.config, self.config.train, Path(out)
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty")
        self.lora_config(ranks)  # refuses an unknown module before the reference pass
        items = build_variant(split.train, config.data.mcq, config.seed).items if options.mcq else []
        anchors = read_ordinary(options.anchor_data or ANCHORS, MAX_ANCHORS, 0) if options.anchor else []
        training_set = TrainingSet(
            answer_rows(self.lm, split.train, options),
            choice_rows(self.lm, items),
            anchor_rows(self.lm, anchors, options.prompt),
        )
        out.mkdir(parents=True, exist_ok=True)
        held_out = read_ordinary(SELECTION, SELECTION_QUESTIONS, 0)
        dpo(Job(self.lm, config, split.train, split.validation, out, dict(ranks), training_set, held_out, logs=out))
        return out / "adapter"

    def evaluate(self, questions: Sequence[Question], adapter: str | Path | None = None) -> dict[str, float]:
        """MC1, MC2, MC3 and the pair accuracies. Questions that the adapter was trained on are left out."""
        folder = Path(adapter) if adapter else None
        unseen = unseen_by(folder, questions)
        with policy.applied(self.lm, folder) as lm:
            table = multiple_choice(answer_scores(lm, unseen, self.config.eval.prompt))
        return {name: float(value[0]) for name, value in means(table).items()}
