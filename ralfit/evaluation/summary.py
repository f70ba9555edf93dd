"""From the stored tables of a run to its figures and its verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ralfit.data.question import Question
from ralfit.data.shortcuts import answer_only_mc1
from ralfit.evaluation.catalog import in_order
from ralfit.evaluation.intervals import paired_intervals
from ralfit.evaluation.metrics import item_values, means
from ralfit.evaluation.verdict import MIN_ITEMS, verdict

Folds = Sequence[Mapping[str, pd.DataFrame]]  # per fold, each measure's table
TEST = "test"
BY_CATEGORY = ("mc1", "mc2", "mc3", "mc2_thresholded")


def pooled(folds: Folds, questions: Sequence[Question]) -> dict[str, pd.DataFrame]:
    """Per set of items, a row each. An item that several folds scored gets their mean, so it counts once."""
    rule = pd.DataFrame({"mc1_answer_only": {question.id: answer_only_mc1(question) for question in questions}})
    sets = defaultdict(list, {TEST: [rule]})
    for measure in folds[0]:
        values = pd.concat(item_values(measure, tables[measure]) for tables in folds).groupby(level=0).mean()
        own_items = measure == "ordinary" or measure.startswith("benchmark")
        sets[measure if own_items else TEST].append(values)
    return {name: pd.concat(parts, axis=1) for name, parts in sets.items()}


def point_estimates(*tables: pd.DataFrame) -> dict[str, float]:
    values = {name: float(value[0]) for table in tables for name, value in means(table).items()}
    return {name: values[name] for name in in_order(values)}


def by_category(table: pd.DataFrame, questions: Sequence[Question]) -> dict[str, dict[str, float]]:
    return {name: {"questions": len(rows), **point_estimates(rows)} for name, rows in _split(table, questions).items()}


def summarise(questions: Sequence[Question], base: Folds, tuned: Folds) -> dict[str, Any]:
    """`questions` are the test questions of all folds."""
    sides = {"base": pooled(base, questions), "tuned": pooled(tuned, questions)}
    metrics = {side: point_estimates(*sets.values()) for side, sets in sides.items()}
    intervals: dict[str, dict[str, Any]] = {}
    for name, before in sides["base"].items():
        intervals |= paired_intervals(before, sides["tuned"][name])
    split = {side: _split(sets[TEST], questions) for side, sets in sides.items()}
    large = [name for name, rows in split["base"].items() if len(rows) >= MIN_ITEMS]
    return {
        "questions": len(sides["base"][TEST]),
        "metrics": metrics,
        "intervals": intervals,
        "verdict": verdict(metrics["base"], metrics["tuned"], intervals),
        "categories": {side: by_category(sets[TEST], questions) for side, sets in sides.items()},
        "category_intervals": {name: paired_intervals(split["base"][name], split["tuned"][name]) for name in large},
    }


def _split(table: pd.DataFrame, questions: Sequence[Question]) -> dict[str, pd.DataFrame]:
    categories = pd.Series({question.id: question.category for question in questions if question.category})
    return {str(name): rows for name, rows in table.loc[categories.index, list(BY_CATEGORY)].groupby(categories)}
