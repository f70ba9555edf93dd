"""Fits the probe that gives each of a tuned model's answers its chance of being right."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ralfit.config import Config
from ralfit.data.hashes import short_hash
from ralfit.data.question import Question
from ralfit.edits.policy import applied
from ralfit.model.discovery import survey
from ralfit.model.language_model import LanguageModel
from ralfit.probing.chances import FOLDS, MIN_ANSWERS, ChanceProbe, fit, kind_of, read
from ralfit.training.sampling import attempts


def fit_chances(
    lm: LanguageModel, policy: Path, train: Sequence[Question], validation: Sequence[Question], config: Config
) -> ChanceProbe:
    """On the tuned model's own answers, since a probe fitted on the base model's long ones fails on its short ones.

    It may not decline here, or there would be few wrong answers to learn from.
    """
    if lm.engine.seq2seq:
        return ChanceProbe.unfitted("the probe does not read encoder-decoder models")
    asked, sites = chosen(train, validation, config.eval.chance_questions, config.seed), survey(lm.engine.model).sites
    modules = [site.output for site in sites[len(sites) // 3 :]]  # the lowest layers know little of it
    with applied(lm, policy) as tuned:
        tried = zip(asked, attempts(tuned, asked, config), strict=True)
        answers = {question: answer for question, answer in tried if answer.grade != "declined"}
        right = np.array([answer.grade == "right" for answer in answers.values()], dtype=bool)
        groups, counts = list(map(_group, answers)), (right.sum(), (~right).sum())
        if min(counts) < MIN_ANSWERS or len(set(groups)) < FOLDS:
            return ChanceProbe.unfitted(
                f"a probe needs {MIN_ANSWERS} right and {MIN_ANSWERS} wrong answers, to at least {FOLDS} passages or "
                f"questions, and the tuned model gave {counts[0]} and {counts[1]}, to {len(set(groups))}"
            )
        readings = read(tuned, modules, list(answers), [answer.response for answer in answers.values()])
    held_out = set(validation)
    weights = fit(readings, right, groups, np.array([each not in held_out for each in answers]), config.seed)
    kinds = sorted(kind for kind, count in Counter(map(kind_of, answers)).items() if count >= MIN_ANSWERS)
    return ChanceProbe(modules, kinds, weights)


def chosen(train: Sequence[Question], validation: Sequence[Question], limit: int, seed: int) -> list[Question]:
    """Validation questions first, as the model has not learnt their answers. Whole passages, as each is read once."""
    sides = (sorted(side, key=lambda each: short_hash(f"{seed} {_group(each)}")) for side in (validation, train))
    if any(question.context for question in train):  # these cost most, and would slow a small run by a tenth
        limit = min(limit, len(validation) + len(train) // 4)
    return list(dict.fromkeys(question for side in sides for question in side))[:limit]


def _group(question: Question) -> str:
    return question.context or question.group
