"""DPO against TRL's DPOTrainer, with the same pairs in a step."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ralfit.config import Config
from ralfit.edits.lora import attached, lora_config
from ralfit.model.discovery import survey
from ralfit.model.encoding import Encoder
from ralfit.model.preparation import Split, fitting
from ralfit.probing.allocation import allocate
from ralfit.training.training_set import answer_rows, row_tree
from workloads import TRUTHFULQA, Bench, Outcome, Peer, Workload, floor, timed

AS_TRL = {"train.prompt": "lofit"}  # it ends answers with EOS, as TRL does, so both sides see the same tokens


class Setting(NamedTuple):
    questions: int
    options: dict[str, Any]
    file: str = TRUTHFULQA


def ours(setting: Setting, bench: Bench) -> Outcome:
    tuner = bench.tuner(AS_TRL | setting.options)
    questions, options = fitting(bench.questions(setting.questions, setting.file), tuner.config), tuner.config.train
    ranks = tuner.allocate()
    with tempfile.TemporaryDirectory() as folder:
        outcome = timed(lambda: tuner.train(Split(questions, [], []), ranks, folder))
        losses = json.loads((Path(folder) / "history.json").read_text())["losses"]
    rows = answer_rows(tuner.lm, questions, options)
    pairs = sum(len(row["true"]) * len(row["false"]) for row in rows)
    least = floor(tuner.lm.engine.model, list(map(row_tree, rows)), 1 + 2 * options.epochs)
    return outcome._replace(result=losses, work=f"{pairs} pairs, {options.epochs} epochs", floor=least)


def trl_trainer() -> Callable[..., Any]:
    """With all that it imports, which the clock must leave out."""
    from trl import DPOTrainer, SFTTrainer  # noqa: F401

    from ralfit.training.trl_backend import train_with_trl

    return train_with_trl


def stock_lora(model: Any, config: Config) -> Any:
    """On the same matrices as ralfit's."""
    return attached(model, lora_config(model, allocate(survey(model), None, config.allocate)), config.seed)


def trl(setting: Setting, changes: dict[str, Any], bench: Bench) -> Outcome:
    train_with_trl, config = trl_trainer(), bench.tuner(AS_TRL | setting.options).config
    questions = fitting(bench.questions(setting.questions, setting.file), config)
    model, tokenizer = bench.stock()
    with stock_lora(model, config) as adapter:
        return timed(lambda: train_with_trl(adapter, Encoder(tokenizer), questions, config, **changes).losses)


def losses_agree(first: list[float], second: list[float]) -> tuple[bool, str]:
    """The two shuffle differently, so only the mean of the loss compares. tests/training has the exact parity."""
    means = np.mean(first), np.mean(second)
    return abs(means[0] - means[1]) < 0.15, f"mean loss {means[0]:.2f} and {means[1]:.2f}"


def workload(setting: Setting, targets: tuple[float, float], *names: str) -> Workload:
    sides = {name: partial(trl, setting, TRL_SETTINGS[name]) for name in ("defaults", "no checkpointing", *names)}
    return Workload(partial(ours, setting), [Peer("TRL", sides, targets)], losses_agree)


STORED = {"precompute_ref_log_probs": True}
ONE_BY_ONE = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8}
TRL_SETTINGS = {  # only the first recomputes activations
    "defaults": {"gradient_checkpointing": True},
    "no checkpointing": {},
    "stored references": STORED,
    "one a pass": ONE_BY_ONE,
}
LONG = Setting(8, {"train.epochs": 1}, "preference/dpo_en_demo_single_turn.jsonl")
WORKLOADS = {
    "dpo": workload(Setting(32, {}), (8, 4), "stored references"),
    "dpo-all-pairs": workload(Setting(8, {"train.pairs": "all", "train.epochs": 2}), (12, 8), "stored references"),
    "dpo-long": workload(LONG, (1.5, 1.5), "one a pass"),
}
