"""The thesis's training sets (its Table 4.1), each split 80:20, and their common holdout."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ralfit.config.data import Labels, VariantConfig
from ralfit.data.hashes import short_hash
from ralfit.data.mcq.items import McqItem, all_orders, truth_of
from ralfit.data.mcq.variants import build_variant
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.progress import notice

HOLDOUT, MIN_SIZE = 250, 10


class StudySet(NamedTuple):
    size: int  # before doubling
    labels: Labels = "tf"
    true_share: float = 0.5
    double: Literal["none", "swapped", "sampled"] = "none"
    leaky: bool = False  # split by row, as the thesis does, so that a test row's twin may be trained on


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


def build_sets(questions: Sequence[Question], seed: int) -> dict[str, Parts]:
    """All sets shrink alike if the questions are too few. Other than true/false ones get 1/2 labels for T/F."""
    distinct = list({question.group: question for question in questions if question.has_choice}.values())
    have = Counter(map(truth_of, distinct))
    if binary := have[True] + have[False] > have[None]:
        distinct = [question for question in distinct if truth_of(question) is not None]
        if have[None]:
            notice(f"{have[None]:,} questions are not true/false ones, and are left out.")
    else:
        distinct = [question for question in distinct if truth_of(question) is None]
        notice("These are not true/false questions: T/F sets use 1/2, and a ratio is the share of right options first.")
    usable = 2 * min(have[True], have[False]) if binary else len(distinct)
    scale = min(1, usable / (3 * HOLDOUT))  # the holdout, and a doubled set
    if scale * HOLDOUT < MIN_SIZE:
        raise InputError(
            f"the study needs {3 * MIN_SIZE} distinct questions with wrong answers, half of each key, and has {usable}"
        )
    if scale < 1:
        notice(f"The sets need {3 * HOLDOUT} balanced questions, and are cut to {scale:.0%} of their size.")

    def scaled(size: int) -> int:
        return max(MIN_SIZE, int(size * scale / 2) * 2)

    by_id, sets = {question.id: question for question in distinct}, {}
    for name, each in SETS.items():
        labels: Labels = "12" if each.labels == "tf" and not binary else each.labels
        shape = each._asdict() | {"size": scaled(each.size), "labels": labels, "holdout": scaled(HOLDOUT)}
        del shape["leaky"]
        variant = build_variant(distinct, VariantConfig.model_validate(shape), seed)
        holdout = [item for held in variant.holdout for item in all_orders(by_id[held.question], labels)]
        sets[name] = Parts(*split(variant.items, seed, each.leaky), holdout)
    return sets


def split(items: Sequence[McqItem], seed: int, leaky: bool) -> tuple[list[McqItem], list[McqItem]]:
    """Every fifth question is tested, in each answer's turn so that the ratio holds. Leaky: a random fifth of rows."""
    units = [str(row) if leaky else item.group for row, item in enumerate(items)]
    answers = {unit: "" if leaky else item.answer for unit, item in zip(units[::-1], items[::-1], strict=True)}
    tested = set(sorted(answers, key=lambda unit: (answers[unit], short_hash(f"{seed} {unit}")))[2::5])
    rows = list(zip(units, items, strict=True))
    return [item for unit, item in rows if unit not in tested], [item for unit, item in rows if unit in tested]
