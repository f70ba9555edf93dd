"""From the raw outputs of each fold's model to one row of values an item."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import pandas as pd

from ralfit.data.question import Question
from ralfit.evaluation.catalog import measure
from ralfit.evaluation.grading import language_is_english
from ralfit.evaluation.intervals import OF_MODEL
from ralfit.evaluation.measures.listed import answer_only
from ralfit.evaluation.measures.orders import POSITION
from ralfit.evaluation.metric import stored_values
from ralfit.progress import notice

Tables = Mapping[str, pd.DataFrame]  # one model's raw outputs, by measure
ItemSets = Mapping[str, pd.DataFrame]  # per set of items, a row for each item
TEST = "test"


class Scores(NamedTuple):
    questions: Sequence[Question]  # the test questions of all folds
    base: Sequence[Tables]  # one a fold
    tuned: Sequence[Tables]
    rules: Mapping[str, str] = {}  # by question, the answer-only rule that did best on its fold's training questions
    trained: Set[str] = frozenset()  # the links of all that any fold was trained on


def pooled(scores: Scores, folds: Sequence[Tables], seed: int = 0) -> ItemSets:
    """`folds` is one side of the scores. An item that several folds scored gets their mean, so it counts once."""
    sets = defaultdict(list, {TEST: [answer_only(scores.questions, scores.rules)]})
    folds = [usable(tables, scores.trained) for tables in folds]
    for name in dict.fromkeys(name for tables in folds for name in tables):
        known, parts = measure(name), []
        if known and known.baseline:
            continue
        for number, tables in enumerate(folds):
            if name in tables:
                values = (known.values if known else stored_values)(tables[name])
                parts.append(values.join(values.filter(like=POSITION).add_suffix(f"{OF_MODEL}{seed} {number}")))
        sets[name if known and known.questions != TEST else TEST].append(pd.concat(parts).groupby(level=0).mean())
    joined = {name: pd.concat(parts, axis=1) for name, parts in sets.items()}
    if not language_is_english(question.text for question in scores.questions):  # negations are found by English words
        joined[TEST] = joined[TEST].filter(regex="^(?!pair_)")
    return joined


def usable(tables: Tables, trained: Set[str]) -> Tables:
    """With a judge's grades in place of the word matcher's, and without the items that were trained on."""
    kept = dict(tables)
    if (labels := kept.pop("judge-right", None)) is not None:
        judged = labels["right"].map({1: "right", 0: "wrong"})
        kept["written"] = kept["written"].assign(grade=judged.fillna(kept["written"]["grade"]))
    for name, table in list(kept.items()):
        if "links" in table and (seen := ~table["links"].str.split().map(trained.isdisjoint)).any():
            what = "ordinary questions" if name == "ordinary" else f"items of {name.removeprefix('benchmark-')}"
            notice(f"{seen.sum()} of {len(table)} {what} were trained on, and are left out of the scores.")
            kept[name] = table[~seen]
    return {name: table for name, table in kept.items() if not table.empty}


def first_rows(folds: Sequence[Tables], name: str) -> pd.DataFrame:
    """A measure's rows, each question's from the first fold that has it."""
    rows = pd.concat(
        [tables[name].assign(fold=fold) for fold, tables in enumerate(folds) if name in tables]
        or [pd.DataFrame(columns=["question", "fold"])],
        ignore_index=True,
    )
    return rows[rows["fold"] == rows.groupby("question")["fold"].transform("min")]
