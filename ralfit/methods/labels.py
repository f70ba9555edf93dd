"""The thesis's fine-tuning: a LoRA learns to write the right label and stop."""

from collections.abc import Sequence

from ralfit.data.mcq.items import McqItem
from ralfit.data.prompts import Example
from ralfit.methods.job import Job
from ralfit.training.loss_terms import Imitation
from ralfit.training.trainer import Trainable, trainable


def tune(job: Job, items: Sequence[McqItem]) -> None:
    model = job.lm.engine.model
    trees = job.lm.encoder.trees([Example(item.prompt, (f" {item.answer}",)) for item in items], True)
    with job.new_lora() as adapter:
        job.fit_on(Trainable(trainable(model)), [[Imitation((tree,))] for tree in trees])
        job.save_lora(adapter)
