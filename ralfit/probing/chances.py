"""The chance that a written answer is right, from what the model computes as it reads that answer again.

A ridge regression probes the activations. A logistic regression weighs its score, taken out of fold, with the answer's
own probability and its support in the passage, and so gives a calibrated chance.
"""

import json
import math
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from ralfit.data.hashes import passage_words, word_set
from ralfit.data.question import Question
from ralfit.model.source import read_settings
from ralfit.probing.logistic import logistic_regression
from ralfit.progress import as_detail, notice, progress

if TYPE_CHECKING:
    from ralfit.model.language_model import LanguageModel

SETTINGS, WEIGHTS = "chances.json", "chances.safetensors"
MIN_ANSWERS, FOLDS = 20, 5  # right answers, and as many wrong ones
RIDGE, CALIBRATION = 0.3, 1 / 0.3  # the two penalties, the first for each feature
BATCH, READ_TOKENS = 64, 64  # answers, and tokens of each; every token's activations are held at once


class Readings(NamedTuple):
    activations: np.ndarray  # [answers, features]: at the prompt's last token, the answer's mean, and its end
    cues: np.ndarray  # [answers, 6]: about the log-odds of a token of the answer, and then its `support`


@dataclass
class ChanceProbe:
    """It belongs to one model with one adapter."""

    modules: list[str]
    kinds: list[str]  # of the questions that it was fitted on
    weights: dict[str, np.ndarray]
    problem: str = ""  # why none could be fitted

    @classmethod
    def unfitted(cls, problem: str) -> "ChanceProbe":
        return cls([], [], {}, problem)

    @classmethod
    def read(cls, folder: str | Path) -> "ChanceProbe":
        return cls(weights=load_file(Path(folder) / WEIGHTS), **read_settings(Path(folder) / SETTINGS))

    def write(self, folder: str | Path) -> None:
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS).write_bytes(save(self.weights))
        (folder / SETTINGS).write_text(json.dumps({k: v for k, v in vars(self).items() if k != "weights"}, indent=2))

    def chances(
        self, lm: "LanguageModel", questions: Sequence[Question], answers: Sequence[str], declined: Sequence[bool]
    ) -> list[float]:
        """`lm` has the adapter applied. NaN for a decline, and for a kind of question that the probe does not know."""
        wanted = [index for index in range(len(questions)) if not declined[index]]
        if self.problem:
            notice(f"Answers get no chance of being right: {self.problem}.")
        elif unknown := {kind_of(questions[index]) for index in wanted}.difference(self.kinds):
            notice(f"Answers to questions {min(unknown)} get no chance of being right: too few were trained on.")
        found: dict[int, float] = {}
        if able := [index for index in wanted if kind_of(questions[index]) in self.kinds]:
            readings = read(lm, self.modules, [questions[each] for each in able], [answers[each] for each in able])
            found = dict(zip(able, self.predict(readings).tolist(), strict=True))
        return [found.get(index, math.nan) for index in range(len(questions))]

    def predict(self, readings: Readings) -> np.ndarray:
        from scipy.special import expit

        return expit(np.hstack(readings) @ self.weights["weight"] + self.weights["bias"])


def kind_of(question: Question) -> str:
    return "with a passage" if question.context else "without a passage"


def read(
    lm: "LanguageModel", modules: Sequence[str], questions: Sequence[Question], answers: Sequence[str]
) -> Readings:
    """One pass gives both: the output layer's input is read like any module's output."""
    import torch

    from ralfit.engine.core import Tap
    from ralfit.engine.head import Predictions
    from ralfit.engine.packing import Tree

    engine, style = lm.engine, lm.encoder.written_style
    examples = [lm.encoder.render(q, style, [answer]) for q, answer in zip(questions, answers, strict=True)]
    # The prompt's last token joins the branch, so that it is read too.
    trees = [
        Tree(prefix[:-1], (prefix[-1:] + branch[: min(READ_TOKENS, engine.limits.context - len(prefix))],))
        for prefix, (branch,) in lm.encoder.trees(examples, terminated=True)
    ]
    final = Tap(next(name for name, module in engine.modules.items() if module is engine.head.layer), "input")
    taps, order = [Tap(name) for name in modules], sorted(range(len(trees)), key=trees.__getitem__)
    pooled, log_probs = [], []
    for start in range(0, len(order), BATCH):
        batch = [trees[index] for index in order[start : start + BATCH]]
        with as_detail():
            windows = list(engine.activations(batch, [*taps, final], every_token=True))
        lengths = np.array([len(tree.branches[0]) for tree in batch])
        values = torch.cat([torch.cat([window[tap] for tap in taps], 1) for window in windows])
        pooled += [torch.cat([each[0], each[1:].mean(0), each[-1]]) for each in values.split(lengths.tolist())]
        states = torch.cat([window[final] for window in windows]).to(engine.device, engine.head.layer.weight.dtype)
        places = np.delete(np.arange(len(states)), lengths.cumsum() - 1)
        targets = np.array([token for tree in batch for token in tree.branches[0][1:]])
        with torch.no_grad():
            sums = Predictions(engine.head, states, places, targets, lengths - 1).sums()
        log_probs += list(sums.cpu().numpy() / (lengths - 1))
        progress(len(pooled), len(order))
    back = np.argsort(order)
    cues = np.column_stack([-np.log(0.01 - np.array(log_probs))[back], list(map(support, questions, answers))])
    return Readings(torch.stack(pooled).numpy()[back], cues)


def support(question: Question, answer: str) -> list[float]:
    """Shares of words: of the question's in the passage and in the answer's sentence, and of the answer's in each."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    def share(words: set[str], text: Set[str]) -> float:
        return len(words & text) / max(1, len(words))

    if not question.context:
        return [0.0] * 5
    asked, said = (word_set(text) - ENGLISH_STOP_WORDS for text in (question.text, answer))
    passage, sentences = passage_words(question.context), map(word_set, re.split(r"(?<=[.!?])\s+", question.context))
    source = max(sentences, key=lambda sentence: (share(said, sentence), share(asked, sentence)))
    return [1.0, share(asked, passage), share(asked, source), share(said, passage), share(said, asked)]


def fit(
    readings: Readings, right: np.ndarray, groups: Sequence[str], seen: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """`seen` marks the answers to training questions. They get an offset of their own, which no new answer gets."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.preprocessing import StandardScaler

    first, second = StandardScaler(), StandardScaler()
    activations, labels = first.fit_transform(readings.activations), right.astype(np.float32)
    probe = Ridge(RIDGE * activations.shape[1])
    folds = GroupKFold(FOLDS, shuffle=True, random_state=seed)
    scores = second.fit_transform(
        np.column_stack([cross_val_predict(probe, activations, labels, groups=groups, cv=folds), readings.cues])
    )
    calibration = logistic_regression(CALIBRATION).fit(np.column_stack([scores, seen]), right)
    # Every step is linear, so they fold into one.
    outer, inner = calibration.coef_[0, :-1] / second.scale_, probe.fit(activations, labels).coef_ / first.scale_
    bias = calibration.intercept_ - outer @ second.mean_ + outer[0] * (probe.intercept_ - inner @ first.mean_)
    return {"weight": np.concatenate([outer[0] * inner, outer[1:]]), "bias": bias}
