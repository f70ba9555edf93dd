"""What a method's step is given. Test questions are not part of it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from peft import PeftModel

from ralfit.config import Config, resolve
from ralfit.data.own_answer import OwnAnswer, with_false_answers
from ralfit.data.question import Question
from ralfit.edits import lora
from ralfit.edits.factors import Factors, read_factors, start_from
from ralfit.edits.lora import save_adapter
from ralfit.edits.policy import save_policy
from ralfit.errors import InputError
from ralfit.model.language_model import LanguageModel
from ralfit.model.provenance import check_adapter, record
from ralfit.model.source import local_folder
from ralfit.progress import notice
from ralfit.training.history import History
from ralfit.training.loss_terms import LossTerm
from ralfit.training.selection import Selector
from ralfit.training.trainer import Trainable, train
from ralfit.training.training_set import TrainingSet


@dataclass
class Job:
    lm: LanguageModel
    config: Config
    train: Sequence[Question]
    validation: Sequence[Question]
    out: Path  # the step's output folder
    ranks: dict[str, int] = field(default_factory=dict)
    training_set: TrainingSet | None = None
    ordinary: Sequence[Question] = ()  # held out from the anchors, for choosing a checkpoint
    earlier: Sequence[Path] = ()  # the output folders of the method's earlier steps
    checkpoint: Path | None = None
    logs: Path = Path("runs")  # for trackers that write files
    written: bool = False  # see `Inputs`
    anchors: Sequence[Question] = ()  # ordinary questions, on which the model should stay as it is
    own: Sequence[OwnAnswer] = ()  # the base model's answers to the training and validation questions
    doubts: Mapping[str, float] = field(default_factory=dict)  # by question, how often to decline it
    start: Mapping[str, Factors] = field(default_factory=dict)  # of the adapter that training continues from

    def with_training(self, **changes: object) -> "Job":
        """With settings that the method brings along, in place of the recipe's."""
        # A CUDA graph replays the gradients of the model's own parameters, and an edit's are not among them.
        return replace(self, config=self.config.changed({"train": changes, "runtime.cuda_graphs": False}))

    def with_plain_training(self, **changes: object) -> "Job":
        """For a method with an objective of its own: the paper's protocol, which adds nothing to the loss."""
        kept = self.config.train.model_dump(include={"prompt", "batch_size", "lora_scale", "lora_dropout"})
        return self.with_training(**resolve("paper").train.model_dump() | kept | changes)

    @contextmanager
    def new_lora(self, ranks: Mapping[str, int] | None = None) -> Iterator[PeftModel]:
        options, model = self.config.train, self.lm.engine.model
        with lora.new_lora(
            model, ranks or self.ranks, options.lora_scale, options.lora_dropout, self.config.seed
        ) as new:
            start_from(model, self.start)
            yield new

    def selector(self) -> Selector | None:
        """Call it before the model is edited: it measures the baseline."""
        listed = with_false_answers(self.validation)
        if self.config.train.select == "last" or not listed:
            return None
        return Selector(self.lm, listed, self.ordinary, self.config)

    def fit(self, trained: Trainable, selector: Selector | None, imitate: bool = False) -> History:
        """Train on the recipe's training set, as every fine-tuning method does."""
        assert self.training_set is not None
        options = self.config.train
        return self.fit_on(
            trained, self.training_set.terms(options, imitate), self.training_set.anchor_terms(options), selector
        )

    def fit_on(
        self,
        trained: Trainable,
        terms: Sequence[Sequence[LossTerm]],
        anchors: Sequence[LossTerm] = (),
        selector: Selector | None = None,
    ) -> History:
        engine = self.lm.engine
        history = train(engine, trained, terms, self.config, anchors, selector, self.checkpoint, self.logs)
        self.save_history(history)
        return history

    def save_lora(self, adapter: PeftModel) -> None:
        """Make the adapter the step's policy. It names no local folder, which would leave with it when it is shared."""
        save_policy(self.out, lora.applied, save_adapter(adapter, self.out / "adapter"))
        if local_folder(self.config.model):
            path = self.out / "adapter" / "adapter_config.json"
            path.write_text(json.dumps(json.loads(path.read_bytes()) | {"base_model_name_or_path": None}, indent=2))

    def run(self, step: Callable[["Job"], None]) -> None:
        """Runs the step, and records beside its policy the questions that it must not be scored on."""
        job = self._continuing()
        if not self.written:
            train, validation = (with_false_answers(part, self.own) for part in (self.train, self.validation))
            if not train or (self.validation and not validation):
                raise InputError(
                    f"{self.config.method.name} needs training and validation questions with a true and a false answer"
                )
            job = replace(job, train=train, validation=validation)
        step(job)
        folder = self.out / "adapter" if (self.out / "adapter").is_dir() else self.out
        seen = (*self.train, *self.validation, *self.anchors, *self.ordinary)
        record(folder, seen, self.config.model, self.config.train.start)

    def _continuing(self) -> "Job":
        if not (folder := self.config.train.start):
            return self
        check_adapter(folder, self.config.model)
        notice('Training continued from an earlier adapter. "Base" is still the model without any adapter.')
        start = read_factors(self.lm.engine.model, folder)
        return replace(self, start=start, ranks={name: len(each.down) for name, each in start.items()})

    def save_history(self, history: History) -> None:
        (self.out / "history.json").write_text(history.model_dump_json())
