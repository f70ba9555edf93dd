"""Teaches a LoRA to answer rightly or decline: a supervised warm-up, DPO on its own mistakes, and when to decline."""

import math
from collections.abc import Mapping, Sequence

from ralfit.data.question import Question
from ralfit.methods.declining import write_declining, written_modules
from ralfit.methods.job import Job
from ralfit.progress import as_detail
from ralfit.training.batches import Batch, make_batches
from ralfit.training.history import History
from ralfit.training.loss_terms import LossTerm, Reply
from ralfit.training.margins import reserve_rank
from ralfit.training.replies import known_openings, preference_terms, served_anchors, warm_up_terms
from ralfit.training.trainer import Trainable, train, trainable

# An anchor's tokens, and its weight when it is alone in a step; several share that by the root of their number.
# Beside passages it reaches past a sentence's opening, to the fact. Closed-book training does its harm at the first
# token, which turns an ordinary answer into a bare guess or a decline.
BESIDE_PASSAGES, BESIDE_CLOSED_BOOK = (14, 24), (5, 64)
DPO_SHARE, DPO_RATE = 1 / 3, 0.5  # of the batches, and of the learning rate


def tune(job: Job, imitate: bool) -> None:
    """With `imitate` there is no DPO, and the warm-up takes every question."""
    lm, config, options = job.lm, job.config, job.config.train
    # A refit trains on the validation questions too, but the balance needs them unseen.
    held_out = {question.id for question in job.validation}
    batches = make_batches(
        [each for each in job.train if each.id not in held_out],
        job.anchors,
        config,
        vary=lm.encoder.written_style == "chat",
    )
    # DPO needs mistakes, and the model makes few on questions whose answers it has just been shown.
    cut = len(batches) if imitate else len(batches) - int(DPO_SHARE * len(batches))
    with as_detail():
        ordinary = [question for batch in batches for question in batch.anchors]
        tokens, weight = BESIDE_PASSAGES if all(each.context for each in job.train) else BESIDE_CLOSED_BOOK
        several = math.sqrt(max(1, len(ordinary) / len(batches)))
        anchors = served_anchors(lm, ordinary, tokens, weight * options.anchor / several)
    listed, selector = _listed_terms(job, imitate), job.selector()
    openings = known_openings(lm, job.train, job.own, job.doubts)
    rate, reserved = options.peak_rate(lm.engine.width), written_modules(job)
    with job.new_lora(job.ranks | {name: job.ranks.get(name, 0) + 1 for name in reserved}) as adapter:
        for name in reserved:
            reserve_rank(lm.engine.model, name)
        trained, history = Trainable(trainable(lm.engine.model)), History()
        if listed and job.training_set:
            history = job.fit_on(trained, list(listed.values()), job.training_set.anchor_terms(options), selector)

        replies = warm_up_terms(lm, _questions(batches[:cut]), job.doubts, openings, config)
        steps = _steps(batches[:cut], replies, listed, anchors)
        history.losses += _fit(job, "warm-up", trained, steps, options.sft_epochs, rate)
        if batches[cut:]:
            with as_detail():
                pairs = preference_terms(lm, _questions(batches[cut:]), job.doubts, openings, config)
            steps = _steps(batches[cut:], pairs, listed, anchors)
            history.losses += _fit(job, "dpo", trained, steps, 1, DPO_RATE * rate)

        with as_detail():
            history.balance = write_declining(job, reserved, batches, anchors)
        job.save_history(history)
        job.save_lora(adapter)


def _listed_terms(job: Job, imitate: bool) -> dict[str, list[LossTerm]]:
    """By question, the terms for the true and false answers that the data lists."""
    if job.training_set is None:
        return {}
    questions = [row["question"] for row in job.training_set.answers]
    return dict(zip(questions, job.training_set.terms(job.config.train, imitate), strict=True))


def _questions(batches: Sequence[Batch]) -> list[Question]:
    return [question for batch in batches for question in batch.questions]


def _steps(
    batches: Sequence[Batch],
    replies: Sequence[Reply],
    listed: Mapping[str, list[LossTerm]],
    anchors: Mapping[Question, LossTerm],
) -> list[list[LossTerm]]:
    """The listed answers' terms come along, so that what they taught is kept."""
    waiting = iter(replies)
    return [
        [term for question in batch.questions for term in (next(waiting), *listed.get(question.id, ()))]
        + [anchors[question] for question in batch.anchors]
        for batch in batches
    ]


def _fit(
    job: Job, phase: str, trained: Trainable, steps: list[list[LossTerm]], epochs: int, rate: float
) -> list[float]:
    """Each phase has its own checkpoint. After a crash the earlier ones redo their last steps, to the same weights."""
    config = job.config.changed({"train": {"batch_size": 1, "epochs": epochs, "learning_rate": rate}})
    checkpoint = job.checkpoint and job.checkpoint.with_stem(f"{job.checkpoint.stem}-{phase}")
    history = train(job.lm.engine, trained, steps, config, checkpoint=checkpoint, logs=job.logs / phase)
    return [loss / job.config.train.batch_size for loss in history.losses]
