"""Induce-then-Contrast Decoding (Zhang et al.): teach a LoRA to give false answers, then decode away from it."""

import shutil

from safetensors.torch import load_file

from ralfit.edits import weak_contrast
from ralfit.edits.lora import WEIGHTS, save_adapter
from ralfit.edits.weak_contrast import WEAK
from ralfit.engine.packing import Tree
from ralfit.methods.job import Job
from ralfit.methods.strength import save_with_best_strength
from ralfit.training.loss_terms import Imitation
from ralfit.training.trainer import Trainable, trainable


def weak_model(job: Job) -> None:
    options = job.config.method.options.icd
    job = job.with_plain_training(epochs=options.epochs, learning_rate=options.learning_rate)
    model, encoder, train = job.lm.engine.model, job.lm.encoder, job.config.train
    # A weak model that saw LoFiT's one-line prompt would differ from the base in format, and the contrast with it.
    style = "qa" if train.prompt == "lofit" else train.prompt
    examples = [encoder.render(each, style, each.false[: options.answers]) for each in job.train[: options.questions]]
    trees = encoder.trees(examples, terminated=style == "chat")
    terms = [[Imitation((Tree(tree.prefix, (answer,)),)) for answer in tree.branches] for tree in trees]
    with job.new_lora() as adapter:
        job.fit_on(Trainable(trainable(model)), terms)
        save_adapter(adapter, job.out / WEAK)


def contrast(job: Job) -> None:
    options = job.config.method.options.icd
    shutil.copytree(job.earlier[0] / WEAK, job.out / WEAK)
    parameters = sum(each.numel() for each in load_file(job.out / WEAK / WEIGHTS).values())
    save_with_best_strength(job, weak_contrast.applied, options.strengths, parameters, plausible=options.plausible)
