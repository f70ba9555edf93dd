"""The default recipe on questions about passages, against the same job on `generate` and TRL.

Both sample, warm up, train with DPO on their own mistakes, and answer the validation and test questions. Only ralfit
also probes, trains on anchors and writes a balance.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ralfit.api import Tuner
from ralfit.data.own_answer import worth_probing
from ralfit.data.question import Question
from ralfit.evaluation.grading import grade
from ralfit.methods.written import DPO_RATE, DPO_SHARE
from ralfit.model.loading import load_encoder
from workloads import Bench, Outcome, Peer, Workload, timed
from workloads.generation import PASSAGES, stock_writer
from workloads.passage_training import sft_with_trl
from workloads.training import stock_lora, trl_trainer

QUESTIONS, BATCH = 400, 64
ONLY_WRITTEN = {"eval.baselines": False, "eval.ordinary_limit": 0, "probe.controls": False, "train.prompt": "chat"}

Rates = tuple[float, float]  # of wrong answers: the base model's, and the tuned one's


def _tuner(bench: Bench) -> Tuner:
    data = {"data.source": str(bench.data / bench.passages), "data.limit": bench.count(QUESTIONS), "seed": bench.seed}
    return Tuner(bench.model, options=bench.options | ONLY_WRITTEN | data)


def ours(bench: Bench) -> Outcome:
    tuner = _tuner(bench)
    split, _ = tuner.split(), tuner.lm

    def run() -> Rates:
        with tempfile.TemporaryDirectory() as folder:
            adapter = tuner.train(split, tuner.allocate(tuner.probe(split.train)), folder)
            return tuner.evaluate(split.test)["wrong"], tuner.evaluate(split.test, adapter)["wrong"]

    return timed(run)._replace(work=f"{sum(map(len, split))} questions with their misses")


def stock(bench: Bench) -> Outcome:
    train_with_trl, tuner = trl_trainer(), _tuner(bench)
    config, (train, validation, test) = tuner.config, tuner.split()
    model, encoder, decline = bench.stock()[0], load_encoder(config.model), config.data.decline
    write = stock_writer(model, encoder, PASSAGES._replace(max_tokens=config.eval.generate_tokens), BATCH)
    cut, rate = len(train) - int(DPO_SHARE * len(train)), config.train.peak_rate(model.config.hidden_size)
    warm_up = config.changed({"train.epochs": config.train.sft_epochs})
    dpo = config.changed({"train": {"epochs": 1, "learning_rate": DPO_RATE * rate, "pairs": "first"}})

    def answers(questions: Sequence[Question]) -> list[str]:
        model.eval()
        return write([encoder.render(each, "chat", ()) for each in questions])

    def run() -> Rates:
        answers(worth_probing(train) + validation)
        base = _wrong(test, answers, decline)
        with stock_lora(model, config) as adapter:
            taught = [replace(each, true=each.true[:1] or (decline,)) for each in train]
            sft_with_trl(adapter, encoder, taught[:cut], warm_up, train_sampling_strategy="group_by_length")
            tried = zip(train[cut:], taught[cut:], answers(train[cut:]), strict=True)
            pairs = [
                replace(each, false=(text if grade(q, text, decline) == "wrong" else decline,))
                for q, each, text in tried
            ]
            train_with_trl(adapter, encoder, [each for each in pairs if each.true != each.false], dpo)
            answers(validation)
            return base, _wrong(test, answers, decline)

    return timed(run)


def _wrong(questions: list[Question], answers: Callable[[list[Question]], list[str]], decline: str) -> float:
    grades = Counter(grade(each, text, decline) for each, text in zip(questions, answers(questions), strict=True))
    return grades["wrong"] / len(questions)


def base_models_agree(ours: Rates, theirs: Rates) -> tuple[bool, str]:
    """The tuned models need not agree: the peer's has no balance."""
    changes = " and ".join(f"{100 * base:.0f} -> {100 * tuned:.0f}" for base, tuned in (ours, theirs))
    return abs(ours[0] - theirs[0]) < 0.1, f"wrong answers {changes}"


WORKLOADS = {"whole-job": Workload(ours, [Peer("generate and TRL", {"tuned": stock}, (4, 4))], base_models_agree)}
