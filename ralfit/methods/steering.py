"""What ITI and TrFr share: labelled head outputs, and a shift of the heads that tell true from false best."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ralfit.config.methods import Iti
from ralfit.data.question import Question
from ralfit.edits import affine
from ralfit.edits.affine import Affine, save_affine
from ralfit.engine.packing import Tree
from ralfit.methods.job import Job
from ralfit.methods.places import Heads, best_share
from ralfit.methods.strength import save_with_best_strength


def labelled_trees(job: Job, questions: Sequence[Question], answers: int | None) -> tuple[list[Tree], Tensor]:
    style = "chat" if job.config.train.prompt == "chat" else "qa"  # no primer, as published
    trees, labels = job.lm.encoder.labelled(questions, style, answers)
    return trees, torch.tensor(labels)


def save_steering(job: Job, options: Iti, heads: Heads, outputs: Tensor, accuracy: Tensor, directions: Tensor) -> None:
    """Each chosen head moves along its direction, by strength times its outputs' standard deviation along it."""
    chosen = best_share(accuracy, options.head_share)
    units = normalize(directions[chosen], dim=-1)
    shifts = (outputs[chosen] @ units[:, :, None]).std(1) * units
    save_affine(job.out, {tap: Affine(shift) for tap, shift in heads.joined(chosen, shifts).items()})
    save_with_best_strength(job, affine.applied, options.strengths, shifts.numel(), answers_only=True)
