"""What a method trains on, which depends on the data."""

from collections.abc import Sequence
from typing import NamedTuple

from ralfit.config import Config
from ralfit.data.own_answer import is_recall
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.methods.table import METHODS


class Inputs(NamedTuple):
    written: bool  # it learns to answer rightly or decline; otherwise it learns from true and false answers
    own_answers: bool  # it needs the base model's own answers
    doubts: bool  # and the probes' view of those to closed-book questions
    training_set: bool  # it needs the reference pass over the true and false answers


def inputs_of(config: Config, train: Sequence[Question]) -> Inputs:
    """Raises an InputError if the method has nothing to learn from."""
    options, method = config.train, METHODS[config.method.name]
    listed = any(question.has_choice for question in train)
    if train and not listed and not options.own_answers:
        raise InputError("the data has no false answers, so training needs train.own_answers=true")
    # The questions of a benchmark such as TruthfulQA look like any other. A model that learns to decline them also
    # declines what it knows, so such data trains on its listed answers alone.
    statements = all(question.has_choice and not question.context for question in train)
    stock = options.backend == "trl" and config.method.name != "lora-sft"
    if options.own_answers and method.learns_to_decline and not stock and not statements:
        return Inputs(True, True, any(map(is_recall, train)), listed)
    return Inputs(False, bool(train) and not listed, False, method.training_set)
