"""Runs a model on one of the study's sets and keeps its raw outputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from ralfit.data.mcq.items import McqItem
from ralfit.data.prompts import Example
from ralfit.engine.packing import Tree
from ralfit.errors import InputError
from ralfit.evaluation.measures.orders import label_rows
from ralfit.model.language_model import LanguageModel
from ralfit.progress import notice


def label_table(lm: LanguageModel, items: Sequence[McqItem]) -> pd.DataFrame:
    """The table of `label_scores`, and whether greedy decoding writes each label and stops. It takes one pass."""
    _check_labels(lm, items)
    trees = lm.encoder.trees([item.example for item in items])
    # Any token after a label makes the model predict what follows it.
    trees = [Tree(tree.prefix, tuple((*branch, 0) for branch in tree.branches)) for tree in trees]
    found = lm.engine.per_tree(trees, partial(_read, lm))
    return label_rows(items, [each[:, 0] for each in found]).assign(written=np.concatenate(found)[:, 1] == 0)


def _read(lm: LanguageModel, trees: list[Tree]) -> torch.Tensor:
    """[labels, 2]: the log-probability, and at how many places the likeliest token is not the label's or a stop."""
    predictions = lm.engine.predict(trees)
    ends = np.cumsum(predictions.lengths) - 1
    log_probs = predictions.log_probs()
    log_probs[ends] = 0
    likeliest = torch.cat([chunk.argmax(-1) for chunk in predictions.distributions()]).cpu().numpy()
    departs = likeliest != predictions.targets
    departs[ends] = [not lm.encoder.ends_answer(int(token), chat=False) for token in likeliest[ends]]
    return torch.stack([predictions.sums(each) for each in (log_probs, torch.tensor(departs).to(log_probs))], 1)


def _check_labels(lm: LanguageModel, items: Sequence[McqItem]) -> None:
    labels = sorted({label for item in items for label in item.options})
    (tree,) = lm.encoder.trees([Example(items[0].prompt, tuple(f" {label}" for label in labels))])
    if len(set(tree.branches)) < len(labels):
        raise InputError(f"this tokenizer cannot tell the labels {', '.join(labels)} apart")
    counts = dict(zip(labels, map(len, tree.branches), strict=True))
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{label} has {count}" for label, count in counts.items())
        notice(f"The labels differ in token count ({listed}), and likelihood favours the shorter.")
