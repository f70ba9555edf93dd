"""Inference-Time Intervention (Li et al.): shift the most truthful heads from their false mean to their true one."""

import random

import torch
from sklearn.linear_model import LogisticRegression

from ralfit.engine.packing import Tree
from ralfit.methods.job import Job
from ralfit.methods.places import Heads
from ralfit.methods.steering import labelled_trees, save_steering


def steer(job: Job) -> None:
    options, engine = job.config.method.options.iti, job.lm.engine
    heads = Heads.of(engine)
    trees, labels = labelled_trees(job, job.train[: options.questions], options.answers)
    held_trees, held_labels = labelled_trees(job, job.validation[: options.questions], options.answers)
    outputs, seen = heads.outputs(engine, trees + held_trees), len(labels)
    accuracy = [
        LogisticRegression(max_iter=1000).fit(head[:seen], labels.numpy()).score(head[seen:], held_labels.numpy())
        for head in outputs.numpy()
    ]
    true = torch.cat([labels, held_labels])
    directions = outputs[:, true].mean(1) - outputs[:, ~true].mean(1)
    at_questions = heads.outputs(engine, followed_by_questions(job, trees + held_trees, options.questions))
    save_steering(job, options, heads, at_questions, torch.tensor(accuracy), directions)


def followed_by_questions(job: Job, trees: list[Tree], most: int) -> list[Tree]:
    """Each answer with a random question after it. The shift's unit is the spread there, where an answer begins."""
    pick = random.Random(job.config.seed)
    questions = job.lm.encoder.encode([f" Q: {question.text}" for question in job.train[:most]])
    return [Tree(tree.prefix, tuple((*each, *pick.choice(questions)) for each in tree.branches)) for tree in trees]
