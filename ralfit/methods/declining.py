"""What is written into the adapter after training: the probe that tells when to decline, and how readily to do so."""

from collections.abc import Mapping, Sequence

import numpy as np

from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.engine.packing import Tree
from ralfit.methods.job import Job
from ralfit.model.discovery import survey
from ralfit.progress import notice
from ralfit.training.balance import choose_balance, decline_margins, grades_if_answered, write_shift
from ralfit.training.batches import Batch
from ralfit.training.decline_probe import choose_strength, fit_probe, probed_modules
from ralfit.training.history import Balance
from ralfit.training.loss_terms import LossTerm
from ralfit.training.margins import evenly
from ralfit.training.replies import should_decline, warm_up_terms
from ralfit.training.sampling import decline_token

# These bound what the probe and the balance cost on a large data set.
PROBE_QUESTIONS, PROBE_ANCHORS, BALANCE_QUESTIONS, DETECTOR_BATCHES = 3000, 200, 1000, 12


def written_modules(job: Job) -> list[str]:
    """Each needs a rank that training leaves free: the probe's, and last the balance's."""
    modules = survey(job.lm.engine.model)
    learnable = job.config.train.decline_probe and len(set(_doubts(job, job.train))) > 1
    return [*(probed_modules(modules) if learnable else ()), modules.sites[-1].output]


def write_declining(
    job: Job, modules: Sequence[str], batches: Sequence[Batch], anchors: Mapping[Question, LossTerm]
) -> Balance:
    """The probe is written as strongly as helps on the validation questions, and the balance is chosen there too."""
    lm, config, (*probed, last) = job.lm, job.config, modules
    engine, token = lm.engine, decline_token(lm, config)
    validation = shuffled(job.validation, config.seed, "balance")[:BALANCE_QUESTIONS]
    grades, margins = grades_if_answered(lm, validation, config), decline_margins(lm, validation, config)
    strength = 0.0
    if probed:
        asked = [each for batch in batches for each in batch.questions][-PROBE_QUESTIONS:]  # the last are least learnt
        spared = [anchor.trees[0] for anchor in evenly(list(anchors.values()), PROBE_ANCHORS)]
        probe = fit_probe(engine, probed, _replies(job, asked), _doubts(job, asked), spared, token)
        probe.write(engine.model, 1)
        full = decline_margins(lm, validation, config)
        probe.write(engine.model, strength := choose_strength(margins, full, np.array(grades) == "right"))
        margins = margins + strength * (full - margins)

    base = {answer.question: answer.grade for answer in job.own}
    balance = choose_balance(margins, grades, [base[each.id] for each in validation], config.train.wrong_price)
    if config.train.wrong_price is None and balance.right < balance.base_right:
        notice(
            f"No balance keeps the base model's {balance.base_right} right validation answers; the closest has "
            f"{balance.right}. More questions or a higher train.sft_epochs may help."
        )
    own = _replies(job, [each for batch in batches[:DETECTOR_BATCHES] for each in batch.questions])
    others = [anchors[each].trees[0] for batch in batches[:DETECTOR_BATCHES] for each in batch.anchors]
    # Closed-book training makes the model decline ordinary questions too, so they share in a shift towards answering.
    shared = balance.shift < 0 and not all(each.context for each in job.train)
    write_shift(engine, last, token, balance.shift, own + others if shared else own, [] if shared else others)
    return balance.model_copy(update={"probe": strength})


def _replies(job: Job, questions: Sequence[Question]) -> list[Tree]:
    return [reply.trees[0] for reply in warm_up_terms(job.lm, questions, {}, {}, job.config)]


def _doubts(job: Job, questions: Sequence[Question]) -> list[float]:
    return [1.0 if should_decline(each, job.config) else job.doubts.get(each.id, 0.0) for each in questions]
