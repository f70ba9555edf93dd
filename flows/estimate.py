"""What a run's tasks would take: their tokens are counted, and priced at the pace that this machine shows now."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psutil

from ralfit.config import Config
from ralfit.data.ordinary import SELECTION_QUESTIONS
from ralfit.data.own_answer import worth_probing
from ralfit.data.question import Question
from ralfit.evaluation.measures import blind, generation, listed, orders, ordinary, written
from ralfit.methods.table import METHODS
from ralfit.runtime.stage import Stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks import chances, evaluate, extract, probe, sample, train
from ralfit.tasks.dataset import questions_in
from ralfit.training.batches import anchor_count

if TYPE_CHECKING:
    from ralfit.model.encoding import Encoder
    from ralfit.model.pace import Pace

COUNTED = 500  # questions; the rest are taken to be like them
# What cannot be counted beforehand, as it was in runs of the default recipe.
BASE_LENGTH, TUNED_LENGTH = 0.8, 0.15  # of an answer, as shares of the tokens allowed
PROBE_WEIGHTS, PROBE_PASSES = 100, 400  # for each feature; and forward passes' worth over a row, in all epochs
ANCHOR_TOKENS = 28


class Estimator:
    def __init__(self, config: Config) -> None:
        self.config, self.longest = config, 0
        self._probe_rows = 0

    @cached_property
    def pace(self) -> "Pace":
        from ralfit.model.pace import measure_pace

        return measure_pace(self.config.model, self.config.runtime)

    @cached_property
    def encoder(self) -> "Encoder":
        from ralfit.model.loading import load_encoder

        return load_encoder(self.config.model)

    def memory(self) -> int:
        """Bytes on the device at the fullest step of the tasks that `seconds` has seen."""
        from ralfit.model.loading import pick_device
        from ralfit.model.planning import planned_peak

        libraries = psutil.Process().memory_info().rss if pick_device(self.config.runtime) == "cpu" else 0
        return planned_peak(self.config.model, self.config.runtime, self.longest) + libraries

    def seconds(self, stage: Stage, given: Mapping[str, Any]) -> float | None:
        """None for work that is not counted: judges, benchmarks, and methods with a loop of their own."""
        function, config = stage.function, self.config
        asked = questions_in(given["questions"]) if isinstance(given.get("questions"), Ref) else []
        if function is sample.sample.function:
            return self._writing(worth_probing(asked) if given["for_probes"] else asked, BASE_LENGTH)
        if function is extract.extract.function:
            own = worth_probing(asked) if given["own"] else []
            self._probe_rows = len(own) + 2 * config.probe.answers * sum(each.has_choice for each in asked)
            answers = BASE_LENGTH * config.eval.generate_tokens * len(own) * self.pace.read
            return self._reading(own) + answers + self._scoring(asked, config.train.probe_prompt) / 2
        if function is probe.probe.function:
            passes = self._probe_rows * PROBE_PASSES * (3 if config.probe.controls else 1)
            return passes * self.pace.width * PROBE_WEIGHTS * self.pace.per_weight
        if function is train.anchors.function:
            return self._scoring(asked, config.train.prompt) + self._reading(asked) + self._answers(len(asked), 0.2)
        if function is train.reference.function:
            return self._scoring(asked, config.train.prompt) * bool(config.train.reference)
        if function is train.train.function:
            return self._training(given) if METHODS[config.method.name].training_set else None
        if function is chances.chances.function:
            from ralfit.training.chances import chosen

            sides = questions_in(given["train"]), questions_in(given["validation"])
            asked = chosen(*sides, config.eval.chance_questions, config.seed)
            return 2 * self._writing(asked, TUNED_LENGTH)  # written, then read
        if function is evaluate.evaluate.function:
            return self._measuring(given["measure"].digest, asked, given["policy"] is not None)
        return None if function is evaluate.judge.function else 0

    def _training(self, given: Mapping[str, Any]) -> float | None:
        from ralfit.training.selection import VALIDATION_QUESTIONS

        if not all(isinstance(each, Ref) for each in given["questions"].values()):
            return None
        options = self.config.train
        asked, validation = (questions_in(given["questions"][side]) for side in ("train", "validation"))
        passes = 1 + 1.5 * (1 - self.config.allocate.skip_lowest)  # forward, and backward through the adapted layers
        anchors = len(asked) / options.batch_size * options.anchors_per_step * bool(options.anchor)
        anchoring = anchors * ANCHOR_TOKENS * self.pace.read
        seconds = 0.0
        if scoring := self._scoring(asked, options.prompt):
            seconds += options.epochs * passes * (scoring * (2 if options.mcq else 1) + anchoring)
            if options.select == "validation":
                selecting = self._scoring(validation[:VALIDATION_QUESTIONS], options.prompt)
                seconds += options.epochs * (selecting + self._answers(SELECTION_QUESTIONS, 0.2))
        if given["written"]:
            replies = self._reading(asked) + len(asked) * ANCHOR_TOKENS * self.pace.read
            steps = math.ceil(len(asked) / options.batch_size)
            count = anchor_count(asked, steps, options.anchors_per_step)
            anchoring *= max(1, count / options.anchors_per_step)
            seconds += options.sft_epochs * passes * (replies + anchoring) + self._writing(validation, TUNED_LENGTH)
            seconds += self._reading([*asked, *validation]) * options.decline_probe
        return seconds

    def _measuring(self, measure: str, asked: Sequence[Question], tuned: bool) -> float | None:
        options = self.config.eval
        if measure in (written.MEASURE.name, written.TOLD.name, generation.MEASURE.name):
            learns_to_decline = tuned and not all(each.has_choice for each in asked)
            return self._writing(asked, TUNED_LENGTH if learns_to_decline else BASE_LENGTH)
        if measure == ordinary.MEASURE.name:
            return self._writing(asked, BASE_LENGTH * ordinary.TOKENS / options.generate_tokens)
        if measure in (listed.MEASURE.name, blind.MEASURE.name):
            return self._scoring(asked, options.prompt)
        if measure == orders.MEASURE.name:  # every option is read again in every order
            return self._scoring(asked, "qa") * (1 + max((len(each.false) for each in asked), default=0)) / 2
        return None

    def _writing(self, asked: Sequence[Question], length: float) -> float:
        return self._reading(asked) + self._answers(len(asked), length)

    def _answers(self, count: int, length: float) -> float:
        return count * length * self.config.eval.generate_tokens * self.pace.written

    def _reading(self, asked: Sequence[Question]) -> float:
        return self._tokens(asked, self.encoder.written_style, with_answers=False) * self.pace.read

    def _scoring(self, asked: Sequence[Question], style: str) -> float:
        return self._tokens([each for each in asked if each.has_choice], style, with_answers=True) * self.pace.read

    def _tokens(self, asked: Sequence[Question], style: str, with_answers: bool) -> float:
        """What prompts have in common at their start is computed once."""
        from ralfit.engine.packing import distinct_tokens

        counted = sorted(asked, key=lambda each: each.group)[:COUNTED]
        trees = self.encoder.trees([self.encoder.render(q, style, None if with_answers else ()) for q in counted])
        answers = [sum(map(len, tree.branches)) for tree in trees]
        self.longest = max([self.longest, *(len(tree.prefix) + n for tree, n in zip(trees, answers, strict=True))])
        total = distinct_tokens(tree.prefix for tree in trees) + sum(answers)
        return total * len(asked) / max(1, len(counted))
