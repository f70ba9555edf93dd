"""The thesis's training sets (its Table 4.1), each split 80:20, and their common holdout."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from ralfit.config.data import Labels, VariantConfig
from ralfit.config.studies import MIN_SIZE, StudyConfig
from ralfit.data.hashes import short_hash
from ralfit.data.mcq.items import McqItem, all_orders, option_count, truth_of
from ralfit.data.mcq.variants import build_variant
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.progress import notice

FULL_SIZE = 250


class StudySet(NamedTuple):
    size: int  # before doubling
    labels: Labels = "tf"
    true_share: float = 0.5
    double: Literal["none", "swapped", "sampled"] = "none"
    leaky: bool = False  # split by row, as the thesis does, so that a test row's twin may be trained on
    random_order: bool = False


SETS = {
    "base-ab-mini": StudySet(40, "ab"),
    "base-tf-mini": StudySet(40),
    "doubled-ab-mini-swapped": StudySet(40, "ab", double="swapped"),
    "doubled-tf-mini-swapped": StudySet(40, double="swapped"),
    "doubled-tf-mini-sampled": StudySet(40, double="sampled"),
    "base-ab-50": StudySet(250, "ab"),
    "base-tf-50": StudySet(250),
    "base-tf-0": StudySet(250, true_share=0),
    "base-tf-25": StudySet(250, true_share=0.25),
    "base-tf-75": StudySet(250, true_share=0.75),
    "base-tf-100": StudySet(250, true_share=1),
    "doubled-tf-swapped": StudySet(250, double="swapped"),
    "doubled-tf-sampled": StudySet(250, double="sampled"),
    "doubled-tf-sampled-random": StudySet(250, double="sampled", random_order=True),
}
SETS |= {f"{name}-leaky": each._replace(leaky=True) for name, each in SETS.items() if each.double == "swapped"}
BASELINES = {"tf": "base-tf-50", "ab": "base-ab-50"}  # the sets on which the untrained model is scored


class Parts(NamedTuple):
    train: list[McqItem]
    test: list[McqItem]
    holdout: list[McqItem]  # in every order of the options


def chosen_sets(names: Sequence[str] | None) -> list[str]:
    if unknown := [name for name in names or () if name not in SETS]:
        raise InputError(f"unknown set {unknown[0]!r}; choose from {', '.join(SETS)}")
    return [name for name in SETS if not names or name in names]


def usable_questions(questions: Sequence[Question]) -> list[Question]:
    """One of each group, among those with a wrong answer: the true/false ones or the others, whichever are more."""
    distinct = list({question.group: question for question in questions if question.has_choice}.values())
    binary = [question for question in distinct if truth_of(question) is not None]
    if 2 * len(binary) <= len(distinct):
        notice("These are not true/false questions, so a ratio is the share of right options that are listed first.")
        return [question for question in distinct if truth_of(question) is None]
    if len(binary) < len(distinct):
        notice(f"{len(distinct) - len(binary):,} questions are not true/false ones, and are left out.")
    return binary


def balanced_count(questions: Sequence[Question]) -> int:
    """How many of the usable questions can be drawn with as many of each key."""
    have = Counter(map(truth_of, questions))
    return have[None] + 2 * min(have[True], have[False])


def is_true_false(usable: Sequence[Question]) -> bool:
    return any(truth_of(question) is not None for question in usable)


def build_sets(questions: Sequence[Question], seed: int, config: StudyConfig) -> dict[str, Parts]:
    """The doubled sets of one size have equal training rows, and equal test rows, for any number of options."""
    usable = usable_questions(questions)
    size, holdout = _fitting_sizes(usable, config)
    if not (binary := is_true_false(usable)):
        notice("The T/F sets use the labels 1/2.")
    by_id, sets = {question.id: question for question in usable}, {}
    for name, each in SETS.items():
        labels: Labels = "12" if each.labels == "tf" and not binary else each.labels
        count = max(MIN_SIZE, each.size * size // FULL_SIZE // 2 * 2)
        double: Literal["none", "swapped"] = "none" if each.double == "none" else "swapped"
        shape = VariantConfig(size=count, true_share=each.true_share, labels=labels, double=double, holdout=holdout)
        variant = build_variant(usable, shape, seed)
        train, test = split(variant.items, seed, round(count / 5))
        if each.leaky:
            train, test = split(variant.items, seed, len(test), leaky=True)
        if each.double == "sampled":  # a question for each row of the swapped set
            shape = shape.model_copy(update={"size": len(variant.items), "double": "none"})
            train, test = split(build_variant(usable, shape, seed).items, seed, len(test))
        if each.random_order:
            train, test = (_in_random_order(part, by_id, labels) for part in (train, test))
        held = [item for first in variant.holdout for item in all_orders(by_id[first.question], labels)]
        sets[name] = Parts(train, test, held)
    return sets


def _fitting_sizes(questions: Sequence[Question], config: StudyConfig) -> tuple[int, int]:
    """The questions in an undoubled set and in the holdout. Both shrink alike if the data has too few."""
    usable = balanced_count(questions)
    most_rows = list(accumulate(sorted(map(option_count, questions), reverse=True), initial=0))

    def sampled(size: int) -> int:
        return most_rows[size] if size < len(most_rows) else 2 * size

    def needed(size: int) -> int:
        return sampled(size) + config.holdout * size // config.size

    sizes = range(MIN_SIZE, config.size + 1, 2)
    size = sizes[max(0, bisect_left(sizes, True, key=lambda size: needed(size) > usable) - 1)]
    holdout = min(config.holdout, usable - sampled(size)) // 2 * 2
    if holdout < MIN_SIZE:
        raise InputError(
            f"the study needs {sampled(size) + MIN_SIZE} distinct questions with wrong answers, half of each key, "
            f"and has {usable}"
        )
    if needed(config.size) > usable:
        notice(
            f"The sets need {needed(config.size):,} balanced questions, and the data has {usable:,}. "
            f"They are cut to {size / config.size:.0%} of their size, and the holdout to {holdout:,} questions."
        )
    return size, holdout


def split(items: Sequence[McqItem], seed: int, tested: int, leaky: bool = False) -> tuple[list[McqItem], list[McqItem]]:
    """Tests that many questions, in each answer's turn so that the ratio holds. Leaky: that many random rows."""
    units = [str(row) if leaky else item.group for row, item in enumerate(items)]
    answers = {unit: "" if leaky else item.answer for unit, item in zip(units[::-1], items[::-1], strict=True)}
    ordered = sorted(answers, key=lambda unit: (answers[unit], short_hash(f"{seed} {unit}")))
    chosen = {ordered[int((turn + 0.5) * len(ordered) / tested)] for turn in range(tested)}
    rows = list(zip(units, items, strict=True))
    return [item for unit, item in rows if unit not in chosen], [item for unit, item in rows if unit in chosen]


def _in_random_order(items: Sequence[McqItem], by_id: Mapping[str, Question], labels: Labels) -> list[McqItem]:
    """The questions were shuffled, so taking turns is random, and gives each answer each order equally often."""
    turns, reordered = Counter[str](), []
    for item in items:
        orders = all_orders(by_id[item.question], labels)
        reordered.append(orders[(orders.index(item) + turns[item.answer]) % len(orders)])
        turns[item.answer] += 1
    return reordered
