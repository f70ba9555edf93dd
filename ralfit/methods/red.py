"""Representation EDiting (Wu et al.): a scale and a bias on every FFN's output."""

import torch

from ralfit.edits import affine
from ralfit.edits.affine import Affine, save_affine
from ralfit.edits.hooks import changed
from ralfit.edits.policy import save_policy
from ralfit.methods.job import Job
from ralfit.methods.places import places
from ralfit.training.trainer import Trainable


def tune(job: Job) -> None:
    job = job.with_training(learning_rate=job.config.method.options.red.learning_rate)
    engine, selector = job.lm.engine, job.selector()
    vectors = {
        tap: [torch.zeros(width, device=engine.device, requires_grad=True) for _ in range(2)]
        for tap, width in places(engine, "ffn").items()
    }
    edits = {tap: Affine(*pair) for tap, pair in vectors.items()}
    parameters = [vector for pair in vectors.values() for vector in pair]
    with changed(engine, edits):
        job.fit(Trainable(parameters), selector)
    save_affine(job.out, edits)
    save_policy(job.out, affine.applied, sum(map(len, parameters)))
