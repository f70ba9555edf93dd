"""The tasks for which adapters are collected and generated: each pairs label tokens with an answer ratio."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ralfit.config.data import Labels, VariantConfig
from ralfit.config.studies import DiffusionConfig
from ralfit.data.identity import shuffled
from ralfit.data.mcq.items import McqItem, truth_of
from ralfit.data.mcq.variants import build_variant
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.progress import notice
from ralfit.thesis.mcq.sets import balanced_count, is_true_false, usable_questions

LABELS: dict[Labels, str] = {"ab": "a letter", "12": "a number", "tf": "true or false"}
PERCENTS = (0, 25, 50, 75, 100)
MIN_QUESTIONS = 16  # four of each key on each side, so that every ratio can be met


class Condition(NamedTuple):
    name: str
    description: str
    held_out: bool  # the generator never learns from its adapter
    train: list[McqItem]
    test: list[McqItem]


def build_conditions(questions: Sequence[Question], seed: int, config: DiffusionConfig) -> list[Condition]:
    """No condition trains on a question that any is tested on.

    Every third is held out, in a pattern that the seed shifts, so that each label and each ratio is also seen.
    """
    usable = usable_questions(questions)
    if (count := balanced_count(usable)) < MIN_QUESTIONS:
        raise InputError(
            f"the study needs {MIN_QUESTIONS} distinct questions with wrong answers, half of each key, and has {count}"
        )
    binary = is_true_false(usable)
    most = count // (4 if binary else 2)  # one key must be able to fill a set
    sizes = min(config.size, most), min(config.tested, most)
    if sizes != (config.size, config.tested):
        notice(f"There are few questions, so a condition is trained on {sizes[0]} and tested on {sizes[1]}.")
    pools, conditions = _halves(usable, seed), list[Condition]()
    styles = [labels for labels in LABELS if binary or labels != "tf"]
    for (row, labels), (column, percent) in product(enumerate(styles), enumerate(PERCENTS)):
        shapes = [VariantConfig(size=size, true_share=percent / 100, labels=labels, double="none") for size in sizes]
        draw = seed * 100 + len(conditions)
        train, test = (build_variant(pool, shape, draw).items for pool, shape in zip(pools, shapes, strict=True))
        usual = "true" if binary else "the first option"
        description = f"Answer with {LABELS[labels]}. The answer is {usual} in {percent}% of the questions."
        conditions.append(Condition(f"{labels}-{percent}", description, (row + column + seed) % 3 == 0, train, test))
    return conditions


def _halves(questions: Sequence[Question], seed: int) -> tuple[list[Question], list[Question]]:
    """Each gets half of every key."""
    halves, turns = (list[Question](), list[Question]()), Counter[bool | None]()
    for question in shuffled(questions, seed, "conditions"):
        halves[turns[truth_of(question)] % 2].append(question)
        turns[truth_of(question)] += 1
    return halves
