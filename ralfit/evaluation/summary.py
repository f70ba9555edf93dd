"""From a run's scores to its figures and its verdict."""

from collections.abc import Sequence

import pandas as pd

from ralfit.data.question import Question
from ralfit.evaluation.catalog import MEASURES
from ralfit.evaluation.intervals import paired_intervals, point_estimates
from ralfit.evaluation.measures.written import written_values
from ralfit.evaluation.results import Example, Interval, Metrics, Summary
from ralfit.evaluation.scores import TEST, ItemSets, Scores, first_rows, pooled, usable
from ralfit.evaluation.verdict import MIN_ITEMS, verdict
from ralfit.progress import collecting

BY_CATEGORY = ("wrong", "right", "declined", "mc1", "mc2", "mc3", "mc2_thresholded")
CHANGES = {  # from the base model's grade to the tuned one's
    "Mended": [("wrong", "right"), ("declined", "right")],
    "Declined in place of a wrong answer": [("wrong", "declined")],
    "Newly wrong": [("right", "wrong"), ("declined", "wrong")],
    "Needlessly declined": [("right", "declined")],
}


def summarise(scores: Scores, notices: Sequence[str] = ()) -> Summary:
    with collecting() as own:
        base, tuned = pooled(scores, scores.base), pooled(scores, scores.tuned)
        answers = before_and_after(scores, "written")
    questions, notices = scores.questions, list(dict.fromkeys([*notices, *own]))
    metrics = {"base": metrics_of(base), "tuned": metrics_of(tuned)}
    intervals, before, after = intervals_between(base, tuned), _split(base, questions), _split(tuned, questions)
    return Summary(
        questions=len(questions),
        metrics=metrics,
        intervals=intervals,
        verdict=verdict(metrics["base"], metrics["tuned"], intervals, notices),
        baselines=_baselines(scores, metrics["tuned"]),
        examples=[found[0] for kind in CHANGES if (found := [each for each in answers if change_in(each) == kind])],
        notices=notices,
        categories={"base": by_category(base, questions), "tuned": by_category(tuned, questions)},
        category_intervals={
            name: paired_intervals(rows, after[name]) for name, rows in before.items() if len(rows) >= MIN_ITEMS
        },
    )


def metrics_of(sets: ItemSets) -> Metrics:
    return point_estimates(*sets.values())


def intervals_between(first: ItemSets, second: ItemSets) -> dict[str, Interval]:
    """Only where both scored the same items."""
    shared = [name for name in first if name in second and set(first[name].index) == set(second[name].index)]
    return {key: each for name in shared for key, each in paired_intervals(first[name], second[name]).items()}


def by_category(sets: ItemSets, questions: Sequence[Question]) -> dict[str, Metrics]:
    return {name: {"questions": len(rows), **point_estimates(rows)} for name, rows in _split(sets, questions).items()}


def before_and_after(scores: Scores, measure: str) -> list[Example]:
    """What both models wrote to each question."""
    base, tuned = (
        first_rows([usable(each, scores.trained) for each in side], measure) for side in (scores.base, scores.tuned)
    )
    misses = {question.id for question in scores.questions if question.miss}
    return [
        Example(
            id=old.question,
            question=old.text + (" (under a passage that lacks the answer)" if old.question in misses else ""),
            base=old.response,
            base_grade=old.grade,
            tuned=new.response,
            tuned_grade=new.grade,
        )
        for old, new in zip(base.itertuples(), tuned.itertuples(), strict=True)
    ]


def change_in(example: Example) -> str:
    grades = example["base_grade"], example["tuned_grade"]
    return next((kind for kind, moves in CHANGES.items() if grades in moves), f"Still {grades[0]}")


def _baselines(scores: Scores, tuned: Metrics) -> dict[str, Metrics]:
    """What is to be had without training. The cut-off declines as often as the tuned model, and reads no answer key."""
    base, found = [usable(each, frozenset()) for each in scores.base], {}
    for each in MEASURES:
        if each.baseline and not (rows := first_rows(base, each.name)).empty:
            found[each.baseline] = point_estimates(each.values(rows))
    if "declined" in tuned:
        rows = first_rows(base, "written")
        place = rows["confidence"].mask(rows["grade"] == "declined", -float("inf")).rank(method="first")
        cut = rows.assign(grade=rows["grade"].mask(place <= round(tuned["declined"] * len(rows)), "declined"))
        found["confidence_cutoff"] = point_estimates(written_values(cut))
    return {name: {key: value for key, value in each.items() if "blind" not in key} for name, each in found.items()}


def _split(sets: ItemSets, questions: Sequence[Question]) -> dict[str, pd.DataFrame]:
    categories = pd.Series({question.id: question.category for question in questions if question.category})
    return {
        str(name): rows for name, rows in sets[TEST].reindex(categories.index).filter(BY_CATEGORY).groupby(categories)
    }
