"""One epoch on questions about passages, against TRL's SFTTrainer and DPOTrainer on the same tokens.

The right answer is preferred to the decline, and the decline to a guess where the passage has no answer.
"""

import tempfile
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.edits.lora import new_lora
from ralfit.engine.core import Engine
from ralfit.engine.guard import guarded_engine
from ralfit.engine.packing import Tree
from ralfit.model.encoding import Encoder
from ralfit.training.batches import make_batches
from ralfit.training.trainer import Trainable, train, trainable
from ralfit.training.training_set import TrainingSet
from workloads import Bench, Outcome, Peer, Workload, floor, timed
from workloads.training import TRL_SETTINGS, stock_lora, trl_trainer

QUESTIONS, GUESS = 64, "In the second century."
OPTIONS = {"train.prompt": "chat", "train.epochs": 1}


def _questions(bench: Bench, config: Config) -> list[Question]:
    decline = (config.data.decline,)
    return [
        replace(each, true=each.true[:1] or decline, false=decline if each.true else (GUESS,))
        for each in bench.about_passages(QUESTIONS)
    ]


def _trees(encoder: Encoder, questions: list[Question], imitate: bool) -> list[Tree]:
    examples = [encoder.render(each, "chat", each.true if imitate else None) for each in questions]
    return encoder.trees(examples, terminated=True)


def _fit(engine: Engine, trees: list[Tree]) -> float:
    """Per token, the log-probability of a preferred answer, less the other's where there is one."""
    scores = [each / list(map(len, tree.branches)) for each, tree in zip(engine.score(trees), trees, strict=True)]
    return float(np.mean([each[0] - each[1:].sum() for each in scores]))


def ours(imitate: bool, bench: Bench) -> Outcome:
    tuner = bench.tuner(OPTIONS)
    lm, config, ranks = tuner.lm, tuner.config, tuner.allocate()
    questions = _questions(bench, config)
    options = config.train.model_copy(update={"reference": 0 if imitate else 1})

    def run() -> None:
        terms = TrainingSet.of_questions(lm, questions, [], options).terms(options, imitate)
        by_question = dict(zip(questions, terms, strict=True))
        batches = make_batches(questions, [], config, vary=False)
        steps = [[term for question in batch.questions for term in by_question[question]] for batch in batches]
        train(lm.engine, Trainable(trainable(lm.engine.model)), steps, config.changed({"train.batch_size": 1}))

    trees = _trees(lm.encoder, questions, imitate)
    before = _fit(lm.engine, trees)
    with new_lora(lm.engine.model, ranks, options.lora_scale, 0, config.seed):
        outcome = timed(run)
        gain = _fit(lm.engine, trees) - before
    work = f"{len(questions)} questions on {len({each.context for each in questions})} passages"
    return outcome._replace(result=gain, work=work, floor=floor(lm.engine.model, trees, 2 if imitate else 3))


def trl(imitate: bool, changes: dict[str, Any], bench: Bench) -> Outcome:
    train_with_trl, config = trl_trainer(), bench.tuner(OPTIONS).config
    model, tokenizer = bench.stock()
    engine, encoder, questions = guarded_engine(model), Encoder(tokenizer), _questions(bench, config)
    trees = _trees(encoder, questions, imitate)
    before = _fit(engine, trees)
    with stock_lora(model, config) as adapter:
        outcome = timed(
            lambda: (sft_with_trl if imitate else train_with_trl)(adapter, encoder, questions, config, **changes)
        )
        adapter.gradient_checkpointing_disable()
        return outcome._replace(result=_fit(guarded_engine(model.eval()), trees) - before)


def sft_with_trl(adapter: Any, encoder: Encoder, questions: list[Question], config: Config, **changes: Any) -> None:
    from datasets import Dataset
    from transformers import PrinterCallback
    from trl import SFTConfig, SFTTrainer

    from ralfit.training.trl_backend import training_arguments

    rows = [
        {"input_ids": prompt + answer, "labels": (-100,) * len(prompt) + answer}
        for prompt, (answer,) in _trees(encoder, questions, imitate=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = training_arguments(adapter, config, len(questions), len(rows), folder) | changes
        args = SFTConfig(**settings, dataset_kwargs={"skip_prepare_dataset": True})
        trainer = SFTTrainer(adapter, args, train_dataset=Dataset.from_list(rows), processing_class=encoder.tokenizer)
        trainer.remove_callback(PrinterCallback)
        trainer.train()


def gains_agree(ours: float, theirs: float) -> tuple[bool, str]:
    """Their steps hold different questions, and TRL's SFT weighs an answer by its length."""
    return 0 < ours / 2 < theirs < 2 * ours, f"the fit rose by {ours:.3f} and {theirs:.3f} nats a token"


def workload(imitate: bool) -> Workload:
    """In one epoch, storing DPO's references saves nothing."""
    settings = {name: TRL_SETTINGS[name] for name in ("defaults", "no checkpointing", "one a pass")}
    settings |= {"sorted by length": {"train_sampling_strategy": "group_by_length"}} if imitate else {}
    sides = {name: partial(trl, imitate, changes) for name, changes in settings.items()}
    return Workload(partial(ours, imitate), [Peer("TRL", sides, (4, 4))], gains_agree)


WORKLOADS = {"sft-passages": workload(imitate=True), "dpo-passages": workload(imitate=False)}
