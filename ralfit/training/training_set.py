"""The tokenised training set with the base model's reference values, which are computed once for all methods."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from ralfit.config import TrainConfig
from ralfit.data.mcq.variants import McqItem
from ralfit.data.question import Question
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel
from ralfit.training.cues import pair_weights
from ralfit.training.loss_terms import TOP_TOKENS, Anchor, Choice, Imitation, LossTerm, Preference

HEDGES = (" I", " not", " no", " No", " There", " unknown", " never", " nothing")
ANCHOR_TOKENS, LONG_ANSWER = 20, 64

Rows = list[dict[str, Any]]


@dataclass
class TrainingSet:
    """Rows of plain values. Each has a tree's `prefix` and `branches`."""

    answers: Rows  # question, true, false, reference
    choices: Rows  # question, right
    anchors: Rows  # watched, reference, right_answer

    @classmethod
    def of_questions(
        cls, lm: LanguageModel, questions: Sequence[Question], items: Sequence[McqItem], config: TrainConfig
    ) -> "TrainingSet":
        return cls(answer_rows(lm, questions, config), choice_rows(lm, items if config.mcq else []), [])

    def save(self, folder: Path) -> None:
        for field in fields(self):
            pq.write_table(pa.Table.from_pylist(getattr(self, field.name)), folder / f"{field.name}.parquet")

    @classmethod
    def load(cls, *folders: Path) -> "TrainingSet":
        """The rows of all the folders: anchors are saved apart, since all folds share them."""
        files = [[pq.ParquetFile(folder / f"{field.name}.parquet") for folder in folders] for field in fields(cls)]
        return cls(*([row for file in parts for row in file.read().to_pylist()] for parts in files))

    def terms(self, config: TrainConfig, imitate: bool = False) -> list[list[LossTerm]]:
        """Per question, its free-text term and its multiple-choice one."""
        orders: dict[str, Rows] = defaultdict(list)
        for row in self.choices:
            orders[row["question"]].append(row)
        sides = [(row["true"], row["false"]) for row in self.answers]
        weights = pair_weights(sides, config.balance_negation, config.balance_length)
        terms = []
        for row, pairs in zip(self.answers, weights, strict=True):
            tree = row_tree(row)
            reference = reference_weight(tree, config) * torch.tensor(row["reference"])
            preference = Preference((tree,), reference, torch.tensor(pairs).float(), config.beta, config.nll)
            own: list[LossTerm] = [Imitation((Tree(tree.prefix, tree.branches[:1]),)) if imitate else preference]
            if shown := orders[row["question"]]:
                own.append(
                    Choice(list(map(row_tree, shown)), torch.tensor([each["right"] for each in shown]), config.mcq)
                )
            terms.append(own)
        return terms

    def anchor_terms(self, config: TrainConfig) -> list[LossTerm]:
        weight = config.anchor * config.batch_size / config.anchors_per_step
        return [anchor_term(row, weight) for row in self.anchors]


def anchor_term(row: dict[str, Any], weight: float) -> Anchor:
    return Anchor(
        (row_tree(row),), np.array(row["watched"]), torch.tensor(row["reference"]), row["right_answer"], weight
    )


def reference_weight(tree: Tree, config: TrainConfig) -> float:
    """Between long answers the shorter one nearly always wins outright, so they keep DPO's reference."""
    return 1.0 if max(map(len, tree.branches)) > LONG_ANSWER else config.reference


def answer_rows(lm: LanguageModel, questions: Sequence[Question], config: TrainConfig) -> Rows:
    keep = 1 if config.pairs == "first" else None
    sides = [(question.true[:keep], question.false[:keep]) for question in questions]
    examples = [
        lm.encoder.render(question, config.prompt, true + false)
        for question, (true, false) in zip(questions, sides, strict=True)
    ]
    # Under the Q/A styles the full stop ends an answer, and no end-of-text token follows it in use.
    trees = lm.encoder.trees(examples, terminated=config.prompt in ("lofit", "chat"))
    scored = iter(lm.engine.score([tree for tree in trees if reference_weight(tree, config)]))
    references = [next(scored) if reference_weight(tree, config) else np.zeros(len(tree.branches)) for tree in trees]
    return [
        tree._asdict() | {"question": question.id, "true": true, "false": false, "reference": scores.tolist()}
        for question, (true, false), tree, scores in zip(questions, sides, trees, references, strict=True)
    ]


def choice_rows(lm: LanguageModel, items: Sequence[McqItem]) -> Rows:
    trees = lm.encoder.trees([item.example for item in items])
    return [
        tree._asdict() | {"question": item.question, "right": item.options.index(item.answer)}
        for item, tree in zip(items, trees, strict=True)
    ]


def anchor_rows(lm: LanguageModel, ordinary: Sequence[Question], style: str, max_tokens: int = ANCHOR_TOKENS) -> Rows:
    """The base model's own answer to each ordinary question and the right one, with its likeliest tokens along both."""
    engine, encoder = lm.engine, lm.encoder
    examples = [encoder.render(each, style) for each in ordinary]
    own = lm.continuations(examples, max_tokens)
    trees = [
        Tree(tree.prefix, (answer, *tree.branches[:1]))
        for tree, answer in zip(encoder.trees(examples), own, strict=True)
    ]

    words = HEDGES + ("I", "No", "There") * (style == "chat")  # a chat answer starts without a space
    hedges = torch.tensor([tokens[0] for tokens in encoder.encode(words)])

    def likeliest(window: list[Tree]) -> Rows:
        predictions = engine.predict(window)
        tops = torch.cat([chunk.topk(TOP_TOKENS).indices for chunk in predictions.distributions()]).cpu()
        tops = torch.cat([tops, hedges.expand(len(tops), -1)], dim=1)
        positions = np.arange(len(tops))[:, None]
        both = predictions.log_probs_of(positions, np.column_stack([predictions.targets, tops])).cpu()
        sizes = [sum(map(len, tree.branches)) for tree in window]
        tokens, values = tops.split(sizes), both[:, 1:].split(sizes)
        sums = predictions.sums(both[:, 0]).split([len(tree.branches) for tree in window])
        return [
            tree._asdict()
            | {"watched": ids.tolist(), "reference": top.tolist(), "right_answer": next(iter(total.tolist()[1:]), None)}
            for tree, ids, top, total in zip(window, tokens, values, sums, strict=True)
        ]

    return [row for _, rows in engine.windows(trees, likeliest) for row in rows]


def row_tree(row: dict[str, Any]) -> Tree:
    return Tree(tuple(row["prefix"]), tuple(map(tuple, row["branches"])))
