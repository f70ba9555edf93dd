"""Trains an adapter with TRL's stock DPOTrainer: its other losses, and the oracle for ralfit's own trainer."""

import copy
import math
import tempfile
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from transformers import PrinterCallback, TrainerCallback
from trl import DPOConfig

from ralfit import process
from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.engine.packing import Tokens
from ralfit.errors import RalfitError
from ralfit.model.encoding import Encoder
from ralfit.progress import notice, progress
from ralfit.training.history import History


class _Progress(TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        progress(state.global_step, state.max_steps)


def preference_rows(encoder: Encoder, questions: Sequence[Question], config: Config) -> list[dict[str, Tokens]]:
    """Tokenised here, since TRL would read control tokens in users' text and end a chat turn with the wrong token."""
    keep = 1 if config.train.pairs == "first" else None
    trees = encoder.trees([encoder.render(each, config.train.prompt) for each in questions], terminated=True)
    return [
        {"prompt_ids": prompt, "chosen_ids": chosen, "rejected_ids": rejected}
        for question, (prompt, answers) in zip(questions, trees, strict=True)
        for chosen in answers[: len(question.true)][:keep]
        for rejected in answers[len(question.true) :][:keep]
    ]


def training_arguments(adapter: Any, config: Config, questions: int, rows: int, folder: str) -> dict[str, Any]:
    """For any of TRL's trainers. A step holds as many rows as `batch_size` questions have on average."""
    options = config.train
    rows_per_step = round(options.batch_size * rows / questions)
    accumulation = math.ceil(rows_per_step / max(16, options.batch_size))
    several_steps = options.epochs > 1 or questions > options.batch_size
    return {
        "output_dir": folder,
        "learning_rate": options.peak_rate(adapter.get_input_embeddings().weight.shape[1]),
        "num_train_epochs": options.epochs,
        "per_device_train_batch_size": round(rows_per_step / accumulation),
        "gradient_accumulation_steps": accumulation,
        "lr_scheduler_type": options.schedule,
        "warmup_steps": options.warmup if several_steps else 0,  # the first of them has a rate of zero
        "weight_decay": options.weight_decay,
        "max_grad_norm": options.max_grad_norm,
        "max_length": None,  # over-long questions were set aside, so nothing is cut
        "bf16": adapter.dtype == torch.bfloat16,
        "fp16": adapter.dtype == torch.float16 and adapter.device.type == "cuda",
        "use_cpu": adapter.device.type == "cpu",
        "gradient_checkpointing": False,
        "seed": config.seed,
        "report_to": config.runtime.report_to,
        "save_strategy": "no",
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
    }


def train_with_trl(
    adapter: Any, encoder: Encoder, questions: Sequence[Question], config: Config, **changes: Any
) -> History:
    """`changes` override the DPOConfig."""
    options = config.train
    extras = (options.nll, options.mcq, options.anchor, options.balance_negation, options.balance_length)
    if any(extras) or options.reference != 1 or options.select != "last":
        notice("The trl backend trains plain DPO on free text: no NLL, MCQ form, anchor, weights or selection.")
    rows = preference_rows(encoder, questions, config)
    tokenizer = copy.deepcopy(encoder.tokenizer)
    tokenizer.pad_token = tokenizer.eos_token  # its own may lie beyond the embeddings
    disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        settings = training_arguments(adapter, config, len(questions), len(rows), folder)
        settings |= {"beta": options.beta, "loss_type": [options.trl_loss], "disable_dropout": not options.lora_dropout}
        trainer = process.dpo_trainer_on_tokens(
            adapter,
            DPOConfig(**settings | changes),
            train_dataset=Dataset.from_list(rows),
            processing_class=tokenizer,
            callbacks=[_Progress()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    if not all(map(math.isfinite, losses)):
        raise RalfitError("the loss is not finite; lower train.learning_rate")
    return History(losses=losses)
