"""The thesis's fine-tuning: a LoRA learns to write the right label and stop."""

from collections.abc import Sequence

from ralfit.data.mcq.items import McqItem
from ralfit.data.prompts import Example
from ralfit.methods.job import Job
from ralfit.model.language_model import LanguageModel
from ralfit.training.loss_terms import Imitation
from ralfit.training.trainer import Trainable, trainable


def label_terms(lm: LanguageModel, items: Sequence[McqItem]) -> list[list[Imitation]]:
    trees = lm.encoder.trees([Example(item.prompt, (f" {item.answer}",)) for item in items], True)
    return [[Imitation((tree,))] for tree in trees]


def tune(job: Job, items: Sequence[McqItem]) -> None:
    with job.new_lora() as adapter:
        job.fit_on(Trainable(trainable(job.lm.engine.model)), label_terms(job.lm, items))
        job.save_lora(adapter)
