"""Writes an export, reloads it and compares it with the trained model before it counts as done."""

import gc
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ralfit.config import Config, ModelConfig
from ralfit.data.prompts import PRIMER
from ralfit.edits.lora import TRAINED_ON, loaded
from ralfit.errors import RalfitError
from ralfit.model.loading import load_model, load_tokenizer, pick_device, skeleton
from ralfit.model.memory import free_bytes, needed_bytes
from ralfit.shipping.card import model_card
from ralfit.shipping.destination import MARKER, check_destination, staged
from ralfit.shipping.formats import FORMATS

FLOAT32_TOLERANCE = 1e-3  # on any logit
BFLOAT16_TOLERANCE = 0.25  # of the adapter's whole effect on the logits


def export(
    config: Config,
    adapter: Path,
    format: str,
    out: Path,
    facts: Mapping[str, Any],
    dtype: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`facts` go on the model card. Returns what the export's ralfit.json holds."""
    check_destination(out, overwrite)
    precision = _precision(config, format, dtype)
    tokenizer, model = load_tokenizer(precision), load_model(precision, config.runtime)
    base = _logits(model, tokenizer)
    with loaded(model, adapter):
        trained = _logits(model, tokenizer)
    with staged(out, overwrite) as folder:
        FORMATS[format](model, adapter, folder)
        if format == "merged":
            tokenizer.save_pretrained(folder)
            del model
            gc.collect()
            exported = _logits(
                load_model(precision.model_copy(update={"name": str(folder)}), config.runtime), tokenizer
            )
            rank = None
        else:
            with loaded(model, folder) as reloaded:
                exported, rank = _logits(model, tokenizer), reloaded.peft_config["default"].r
        check = _compare(exported, trained, base, precision.dtype)
        summary = {"format": format, "max_rank": rank, "check": check, **facts}
        if (adapter / TRAINED_ON).exists():
            shutil.copyfile(adapter / TRAINED_ON, folder / TRAINED_ON)
        (folder / MARKER).write_text(json.dumps(summary, indent=2), encoding="utf-8")
        (folder / "README.md").write_text(model_card(config, summary), encoding="utf-8")
    return summary


def _precision(config: Config, format: str, dtype: str | None) -> ModelConfig:
    """float32 where the model fits in it, since bfloat16 rounds away part of a small update."""
    fits = needed_bytes(skeleton(config.model), 4, False) <= sum(free_bytes(pick_device(config.runtime)))
    quantize = "none" if format == "merged" else config.model.quantize
    return config.model.model_copy(update={"dtype": dtype or ("float32" if fits else "bfloat16"), "quantize": quantize})


@torch.no_grad()
def _logits(model: Any, tokenizer: Any) -> Tensor:
    text = "\n\n".join(f"Q: {question}\nA: {answer}" for question, answer in PRIMER)
    tokens = tokenizer(text, return_tensors="pt")["input_ids"][:, :64].to(model.device)
    decoder = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    return model(input_ids=tokens, **decoder).logits.float().cpu()


def _compare(exported: Tensor, trained: Tensor, base: Tensor, dtype: str) -> dict[str, Any]:
    largest = float((exported - trained).abs().max())
    share = float((exported - trained).norm() / (trained - base).norm())
    if not (largest <= FLOAT32_TOLERANCE and share < 1 if dtype == "float32" else share <= BFLOAT16_TOLERANCE):
        raise RalfitError(
            f"in {dtype} the export's logits differ from the trained model's by up to {largest:.2g}, which is "
            f"{share:.0%} of the adapter's effect; nothing was written"
        )
    return {"dtype": dtype, "max_logit_difference": largest, "share_of_effect": share}
