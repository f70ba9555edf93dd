"""LoRA with the ranks that the job brings: RaLFiT, its shuffled control, LoRA-DPO and LoRA-SFT."""

from ralfit.methods import written
from ralfit.methods.job import Job
from ralfit.training.replies import served_anchors
from ralfit.training.trainer import Trainable, trainable

ANCHOR_TOKENS, ANCHOR_WEIGHT = 20, 4


def dpo(job: Job) -> None:
    _train(job, imitate=False)


def sft(job: Job) -> None:
    _train(job, imitate=True)


def _train(job: Job, imitate: bool) -> None:
    options = job.config.train
    if options.backend == "trl" and not imitate:
        from ralfit.training.trl_backend import train_with_trl

        with job.new_lora() as adapter:
            job.save_history(train_with_trl(adapter, job.lm.encoder, job.train, job.config))
            job.save_lora(adapter)
    elif job.written:
        written.tune(job, imitate)
    else:
        _train_on_listed_answers(job, imitate)


def _train_on_listed_answers(job: Job, imitate: bool) -> None:
    assert job.training_set is not None
    options, selector = job.config.train, job.selector()
    terms = job.training_set.terms(options, imitate)
    if options.own_answers and job.anchors and options.prompt != job.lm.encoder.written_style:
        # What is learnt under one prompt leaks into the chat as a manner of speaking, at the cost of right answers.
        # Every second question brings an anchor for the chat, and a quarter of those are training questions.
        asked = [
            job.anchors[number % len(job.anchors)] if number % 4 else question
            for number, question in enumerate(job.train[::2])
        ]
        anchors = served_anchors(job.lm, asked, ANCHOR_TOKENS, ANCHOR_WEIGHT * options.anchor)
        for own, question in zip(terms[::2], asked, strict=False):
            own.append(anchors[question])
    with job.new_lora() as adapter:
        job.fit_on(Trainable(trainable(job.lm.engine.model)), terms, job.training_set.anchor_terms(options), selector)
        job.save_lora(adapter)
