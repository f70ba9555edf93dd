"""From the stored tables of a run to its figures and its verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from ralfit.data.question import Question
from ralfit.data.shortcuts import answer_only_mc1
from ralfit.evaluation.catalog import MEASURES
from ralfit.evaluation.intervals import paired_intervals, point_estimates
from ralfit.evaluation.measures.benchmark import PREFIX
from ralfit.evaluation.metric import stored_values
from ralfit.evaluation.results import Interval, Metrics, Summary
from ralfit.evaluation.verdict import MIN_ITEMS, verdict

Tables = Mapping[str, pd.DataFrame]  # one model's raw outputs, by measure
ItemSets = Mapping[str, pd.DataFrame]  # per set of items, a row for each item
TEST = "test"
BY_CATEGORY = ("mc1", "mc2", "mc3", "mc2_thresholded")


class Scores(NamedTuple):
    questions: Sequence[Question]  # the test questions of all folds
    base: Sequence[Tables]  # one a fold
    tuned: Sequence[Tables]


def pooled(folds: Sequence[Tables], questions: Sequence[Question]) -> ItemSets:
    """An item that several folds scored gets their mean, so it counts once."""
    rule = pd.DataFrame({"mc1_answer_only": {question.id: answer_only_mc1(question) for question in questions}})
    sets, known = defaultdict(list, {TEST: [rule]}), {each.name: each for each in MEASURES}
    for name in folds[0]:
        values = known[name].values if name in known else stored_values  # a judge's or a benchmark's
        own_items = known[name].questions != TEST if name in known else name.startswith(PREFIX)
        rows = pd.concat(values(tables[name]) for tables in folds)
        sets[name if own_items else TEST].append(rows.groupby(level=0).mean())
    return {name: pd.concat(parts, axis=1) for name, parts in sets.items()}


def intervals_between(first: ItemSets, second: ItemSets) -> dict[str, Interval]:
    """Only where both scored the same items."""
    shared = [name for name in first if name in second and set(first[name].index) == set(second[name].index)]
    return {key: each for name in shared for key, each in paired_intervals(first[name], second[name]).items()}


def by_category(sets: ItemSets, questions: Sequence[Question]) -> dict[str, Metrics]:
    return {name: {"questions": len(rows), **point_estimates(rows)} for name, rows in _split(sets, questions).items()}


def summarise(scores: Scores) -> Summary:
    questions = scores.questions
    base, tuned = pooled(scores.base, questions), pooled(scores.tuned, questions)
    metrics = {"base": point_estimates(*base.values()), "tuned": point_estimates(*tuned.values())}
    intervals, before, after = intervals_between(base, tuned), _split(base, questions), _split(tuned, questions)
    return Summary(
        questions=len(questions),
        metrics=metrics,
        intervals=intervals,
        verdict=verdict(metrics["base"], metrics["tuned"], intervals),
        categories={"base": by_category(base, questions), "tuned": by_category(tuned, questions)},
        category_intervals={
            name: paired_intervals(rows, after[name]) for name, rows in before.items() if len(rows) >= MIN_ITEMS
        },
    )


def _split(sets: ItemSets, questions: Sequence[Question]) -> dict[str, pd.DataFrame]:
    categories = pd.Series({question.id: question.category for question in questions if question.category})
    return {
        str(name): rows for name, rows in sets[TEST].reindex(categories.index).filter(BY_CATEGORY).groupby(categories)
    }
