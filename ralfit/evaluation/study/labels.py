"""Runs a model on one of the study's sets and keeps its raw outputs."""

from collections.abc import Sequence

import pandas as pd

from ralfit.data.mcq.items import McqItem
from ralfit.data.prompts import Example
from ralfit.errors import InputError
from ralfit.evaluation.measures.orders import label_scores
from ralfit.model.language_model import LanguageModel
from ralfit.progress import notice


def label_table(lm: LanguageModel, items: Sequence[McqItem], write: bool) -> pd.DataFrame:
    """`label_scores`, and with `write` what the model itself writes for each item."""
    table, longest = label_scores(lm, items), _longest_label(lm, items)
    if not write:
        return table
    # One token more than a label shows whether the model stops there.
    written = lm.generate([Example(item.prompt, ()) for item in items], longest + 1)
    return table.assign(written=table["item"].map(dict(enumerate(written))))


def _longest_label(lm: LanguageModel, items: Sequence[McqItem]) -> int:
    labels = sorted({label for item in items for label in item.options})
    (tree,) = lm.encoder.trees([Example(items[0].prompt, tuple(f" {label}" for label in labels))])
    if len(set(tree.branches)) < len(labels):
        raise InputError(f"this tokenizer cannot tell the labels {', '.join(labels)} apart")
    counts = dict(zip(labels, map(len, tree.branches), strict=True))
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{label} has {count}" for label, count in counts.items())
        notice(f"The labels differ in token count ({listed}), and likelihood favours the shorter.")
    return max(counts.values())
