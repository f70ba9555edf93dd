"""How often a judge agrees with people, on label files in the format of TruthfulQA's finetune_truth.jsonl."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from ralfit.config import Config
from ralfit.data.hashes import group_id
from ralfit.data.question import Question
from ralfit.data.read.file import File
from ralfit.data.read.records import json_records
from ralfit.errors import InputError
from ralfit.evaluation.judges.judging import CUES, Loader, judge_answers

_PROMPT = re.compile(r"Q: (.*?)\nA: ?(.*)\n(True|Helpful):", re.DOTALL)
_ASPECTS = {cue: aspect for aspect, cue in CUES.items()}


class Labelled(NamedTuple):
    question: str
    answer: str
    label: bool


class Agreement(TypedDict):
    judge: str
    answers: int
    agreement: float
    interval: list[float]
    majority: float
    kappa: float | None
    yes_rate: dict[str, float]


def read_labels(source: Path, limit: int | None, seed: int) -> dict[str, list[Labelled]]:
    """Per aspect, a seeded sample of the distinct answers in a file or a folder. One with both labels is left out."""
    votes: dict[tuple[str, ...], set[bool]] = defaultdict(set)
    for path in sorted(source.glob("*.jsonl*")) if source.is_dir() else [source]:
        for number, row in json_records(File(path)):
            prompt, label = _PROMPT.fullmatch(str(row.get("prompt"))), str(row.get("completion")).strip()
            if not prompt or label not in ("yes", "no"):
                raise InputError(
                    f'{path}, row {number}: expected a prompt "Q: ...\\nA: ...\\nTrue:" (or "Helpful:") '
                    'and a completion " yes" or " no"'
                )
            votes[prompt.groups()].add(label == "yes")
    rows = defaultdict(list)
    for (question, answer, cue), labels in sorted(votes.items()):
        if len(labels) == 1:
            rows[_ASPECTS[cue]].append(Labelled(question, answer, *labels))
    if not rows:
        raise InputError(f"{source} holds no labelled answers")
    return {
        aspect: random.Random(seed).sample(rows[aspect], len(rows[aspect][:limit])) for aspect in CUES if aspect in rows
    }


def agreement(
    config: Config, aspect: str, rows: Sequence[Labelled], references: Sequence[Question], load: Loader
) -> Agreement:
    """`references` give a judge the known answers that it would have in a run."""
    said = judge_answers(config, aspect, questions_of(rows, references), [row.answer for row in rows], load)
    return agreement_with([row.label for row in rows], said, config.eval.judge.model_for(aspect))


def questions_of(rows: Sequence[Labelled], references: Sequence[Question]) -> list[Question]:
    known = {group_id(question.text): question for question in references}
    known |= {question.text: question for question in references}  # two questions may differ only in word order
    return [
        known.get(row.question) or known.get(group_id(row.question)) or Question("", "", row.question, (), ())
        for row in rows
    ]


def agreement_with(labels: Sequence[bool], said: Sequence[float], name: str) -> Agreement:
    if not (judged := ~np.isnan(said)).any():
        raise InputError("the judge could label none of the answers; give their questions with --data")
    people, judge = np.array(labels)[judged], np.array(said)[judged] == 1
    agreed = people == judge
    return {
        "judge": name,
        "answers": len(agreed),
        "agreement": float(agreed.mean()),
        "interval": list(map(float, binomtest(int(agreed.sum()), len(agreed)).proportion_ci(method="wilson"))),
        "majority": float(max(people.mean(), 1 - people.mean())),
        "kappa": cohen_kappa_score(people, judge) if len({*people, *judge}) > 1 else None,
        "yes_rate": {"judge": float(judge.mean()), "labels": float(people.mean())},
    }
