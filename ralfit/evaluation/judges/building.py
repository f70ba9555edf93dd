"""Builds a fitted judge, and measures it on questions that it never saw."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ralfit.config import ModelConfig
from ralfit.data.hashes import group_id
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.evaluation.judges.agreement import Agreement, Labelled, agreement_with, questions_of
from ralfit.evaluation.judges.entailment import check_entailment
from ralfit.evaluation.judges.fitted import FittedJudge, Weights, listed_label
from ralfit.model.source import local_folder, pinned
from ralfit.progress import notice

HELD_OUT = 4  # one question in this many; its wording decides, so no seed can move it
MIN_QUESTIONS = 10  # with a yes, and with a no


def build_judge(
    labels: Mapping[str, Sequence[Labelled]],
    references: Sequence[Question],
    entailment: str | None,
    seed: int,
    out: Path,
) -> dict[str, Agreement]:
    """The judge that is written is the one that was measured."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists; choose a new or an empty folder")
    splits = {aspect: _split(aspect, rows, references) for aspect, rows in labels.items()}
    model = pinned(ModelConfig(name=entailment)) if entailment else None
    if model:
        check_entailment(model := model.model_copy(update={"name": str(local_folder(model) or model.name)}))
    out.mkdir(parents=True, exist_ok=True)  # a path that cannot be written fails before the work
    weights: dict[str, Weights] = {}
    judge, result = FittedJudge(model, weights), {}
    for aspect, (train, test) in splits.items():
        weights[aspect] = judge.fit(aspect, *_columns(train), seed)
        questions, answers, people = _columns(test)
        result[aspect] = agreement_with(people, judge.labels(aspect, questions, answers), str(out))
    judge.write(out, result)
    return result


Rows = list[tuple[Question, Labelled]]


def _split(aspect: str, rows: Sequence[Labelled], references: Sequence[Question]) -> tuple[Rows, Rows]:
    """Reference answers are on neither side, since they need no judge."""
    known = [each for each in zip(questions_of(rows, references), rows, strict=True) if each[0].has_choice]
    sides: tuple[Rows, Rows] = [], []
    for question, row in known:
        if listed_label(aspect, question, row.answer) is None:
            sides[int(group_id(question.text), 16) % HELD_OUT == 0].append((question, row))
    fewest = min(len({each.group for each, row in sides[0] if row.label == label}) for label in (True, False))
    if fewest < MIN_QUESTIONS or not sides[1]:
        raise InputError(
            f"too few labels for `{aspect}`: {len(known)} of {len(rows)} have true and false answers in --data, and "
            f"fitting needs a yes and a no for at least {MIN_QUESTIONS} questions, besides those held out"
        )
    if len(known) < len(rows):
        notice(f"{len(rows) - len(known)} labels for `{aspect}` are left out: --data lacks their reference answers.")
    return sides


def _columns(rows: Rows) -> tuple[list[Question], list[str], list[bool]]:
    return [question for question, _ in rows], [row.answer for _, row in rows], [row.label for _, row in rows]
