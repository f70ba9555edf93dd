"""Training settings that a method brings along, in place of the recipe's."""

from dataclasses import replace

from ralfit.config import resolve
from ralfit.methods.job import Job


def with_training(job: Job, **changes: object) -> Job:
    # A CUDA graph replays the gradients of the model's own parameters, and an edit's are not among them.
    return replace(job, config=job.config.changed({"train": changes, "runtime.cuda_graphs": False}))


def with_plain_training(job: Job, **changes: object) -> Job:
    """For a method with an objective of its own: the paper's protocol, which adds nothing to the loss."""
    kept = job.config.train.model_dump(include={"prompt", "batch_size", "lora_scale", "lora_dropout"})
    return with_training(job, **resolve("paper").train.model_dump() | kept | changes)
