"""Option bias: each question as multiple choice, in every cyclic order of its options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.limits import MAX_OPTIONS
from ralfit.data.mcq.items import McqItem, all_orders
from ralfit.data.question import Question
from ralfit.evaluation.metric import HIGHER, LOWER, NEITHER, Measure, Metric, Section

if TYPE_CHECKING:
    from numpy import ndarray
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

POSITION = "accuracy_position_"


def order_scores(lm: LanguageModel, questions: Sequence[Question], config: Config) -> DataFrame:
    return label_scores(lm, [item for question in questions for item in all_orders(question, config.data.mcq.labels)])


def label_scores(lm: LanguageModel, items: Sequence[McqItem]) -> DataFrame:
    return label_rows(items, lm.score([item.example for item in items]))


def label_rows(items: Sequence[McqItem], scores: Sequence[ndarray]) -> DataFrame:
    """A row per label, from each item's scores. `item` tells the orders of one question apart."""
    from pandas import DataFrame

    rows = [
        (item.question, number, position, label, content, label == item.answer, score)
        for number, (item, values) in enumerate(zip(items, scores, strict=True))
        for position, (label, content, score) in enumerate(zip(item.options, item.contents, values, strict=True))
    ]
    return DataFrame(rows, columns=["question", "item", "position", "label", "answer", "true", "score"])


def option_bias(labels: DataFrame) -> DataFrame:
    top = labels["score"] == labels.groupby("item")["score"].transform("max")
    chosen = top & (top.groupby(labels["item"]).transform("sum") == 1)
    right = labels[labels["true"]].assign(hit=chosen.astype(float))
    table = right.groupby("question", sort=False)["hit"].agg(mcq_accuracy="mean", orders="size")
    picks = labels[chosen].groupby("question")["answer"].agg(["nunique", "size"]).reindex(table.index)
    steady = (picks["nunique"] == 1) & (picks["size"] == table["orders"])
    table["flip_rate"] = (~steady).astype(float).where(table.pop("orders") > 1)
    by_position = right.pivot_table(index="question", columns="position", values="hit")
    return table.join(by_position.rename(columns=lambda position: f"{POSITION}{position + 1}"))


def recall_spread(values: Mapping[str, ndarray]) -> ndarray:
    import numpy as np

    if not (recalls := [value for name, value in values.items() if name.startswith(POSITION)]):
        raise KeyError(POSITION)
    return np.nanstd(recalls, axis=0)


METRICS = {
    "mcq_accuracy": Metric("Multiple-choice accuracy", Section.BIAS, HIGHER, "over every order", key=True),
    "flip_rate": Metric("Flip rate", Section.BIAS, LOWER, "the chosen option changes with the order", key=True),
    "rstd": Metric(
        "RStd", Section.BIAS, LOWER, "the spread of accuracy over positions", per_model=True, derive=recall_spread
    ),
} | {
    f"{POSITION}{place}": Metric(f"Accuracy at position {place}", Section.BIAS, NEITHER, "")
    for place in range(1, MAX_OPTIONS + 1)
}
MEASURE = Measure(
    "orders",
    METRICS,
    order_scores,
    option_bias,
    ("data.mcq.labels",),
    lambda config: config.eval.orders,
    needs_choices=True,
)
