"""Paired differences between two rows of a study, and how a report words them."""

from collections.abc import Iterable

import pandas as pd
from scipy.stats import ttest_1samp

from ralfit.evaluation.catalog import metric
from ralfit.evaluation.results import Contrast
from ralfit.report.page import Cell, Page


def contrast(first: str, second: str, name: str, changes: pd.Series) -> Contrast:
    """The mean of the paired changes, with Student's 95% interval where they vary."""
    interval = list(map(float, ttest_1samp(changes, 0).confidence_interval())) if changes.std() > 1e-9 else None
    moved = (interval[0] > 0) - (interval[1] < 0) if interval else 0
    return Contrast(
        first=first, second=second, metric=name, value=float(changes.mean()), interval=interval, moved=moved
    )


def finding(each: Contrast) -> str:
    shown = metric(each["metric"])
    noise = f"{shown.interval(each['interval'], True)}, {'beyond' if each['moved'] else 'within'} noise"
    return (
        f"{each['first']} minus {each['second']}, {_words(each)}: "
        f"{shown.value(each['value'], True)} ({noise if each['interval'] else 'no spread, so no interval'})"
    )


def add_contrasts(page: Page, contrasts: Iterable[Contrast]) -> None:
    def line(each: Contrast) -> list[str | Cell]:
        shown = metric(each["metric"])
        value = Cell(
            shown.value(each["value"], True), shown.interval(each["interval"], True), each["moved"] * shown.better
        )
        return [each["first"], each["second"], _words(each), value]

    page.table(["", "Minus", "In", "Difference"], map(line, contrasts))


def _words(each: Contrast) -> str:
    words = each["metric"].replace("held_out", "held-out").replace("_", " ")
    return words.replace("holdout both orders", "right in both orders")
