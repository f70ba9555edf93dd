"""Writes an export, reloads it and compares it with the trained model before it counts as done."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ralfit.config import Config, ModelConfig
from ralfit.data.prompts import PRIMER
from ralfit.data.question import Question
from ralfit.edits.lora import loaded
from ralfit.errors import InputError, RalfitError
from ralfit.model.control_tokens import BREAK
from ralfit.model.loading import load_encoder, pick_device, skeleton
from ralfit.model.memory import free_bytes, needed_bytes
from ralfit.model.provenance import BASE_MODEL, TRAINED_ON, trained_links
from ralfit.model.source import local_folder, model_folder
from ralfit.shipping.card import Check, Exported, Facts, model_card
from ralfit.shipping.destination import MARKER, check_destination, files_in, staged
from ralfit.shipping.formats import FORMATS, Source, check_format
from ralfit.shipping.gguf_adapter import family_of
from ralfit.shipping.privacy import public_name, without_folders
from ralfit.shipping.prompt import modelfile, placeholder_question
from ralfit.shipping.serving import Served, commands

FLOAT32_TOLERANCE = 1e-3  # on any logit
BFLOAT16_TOLERANCE = 0.25  # of the adapter's whole effect on the logits
CARD = "README.md"


def export(
    config: Config,
    adapter: Path,
    format: str,
    out: Path,
    facts: Facts,
    questions: Sequence[Question],
    dtype: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """`questions` are the training questions. Returns what ralfit.json holds, with this machine's paths in `serve`."""
    check_destination(out, overwrite)
    check_format(config.model, format)
    local = local_folder(config.model)
    if local == out.resolve():
        raise InputError(f"{out} is this run's base model; choose another folder")
    source = Source(adapter, _precision(config, format, dtype), config.runtime)
    encoder, example = load_encoder(config.model), placeholder_question(questions)
    style = encoder.written_style
    base = _logits(source.model, encoder.tokenizer)
    with loaded(source.model, adapter):
        trained = _logits(source.model, encoder.tokenizer)
    with staged(out, overwrite) as folder:
        rank = FORMATS[format].write(source, folder)
        with FORMATS[format].reloaded(source, folder) as model:
            check = _compare(_logits(model, encoder.tokenizer), trained, base, source.config.dtype)
        if format == "gguf" and family_of(source.architecture).ollama:
            (folder / "Modelfile").write_text(modelfile(encoder, style, example.system), encoding="utf-8")
        checkpoint = model_folder(config.model)
        _record_training(adapter, checkpoint, format, folder)
        thinks = style == "chat" and "enable_thinking" in encoder.tokenizer.get_chat_template()
        commit = None if local else checkpoint.name
        served = Served(format, Path(), public_name(config.model.name), commit, source.architecture, rank, thinks)
        summary = Exported(
            **without_folders(facts, config),
            format=format,
            max_rank=rank,
            check=check,
            prompt=encoder.render(example, style).prompt.replace(BREAK, ""),
            serve=commands(served),
            files=sorted([*files_in(folder), MARKER, CARD]),
        )
        (folder / MARKER).write_text(json.dumps(summary, indent=2), encoding="utf-8")
        (folder / CARD).write_text(model_card(config, summary, style), encoding="utf-8")
    summary["serve"] = commands(served._replace(folder=out, base=str(local or config.model.name)))
    return summary


def _record_training(adapter: Path, checkpoint: Path, format: str, out: Path) -> None:
    """A base model that is itself a merged export has seen questions too."""
    if links := trained_links(adapter, checkpoint):
        (out / TRAINED_ON).write_text(json.dumps(sorted(links)))
    if format != "merged" and (adapter / BASE_MODEL).exists():
        shutil.copyfile(adapter / BASE_MODEL, out / BASE_MODEL)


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


def _compare(exported: Tensor, trained: Tensor, base: Tensor, dtype: str) -> Check:
    largest = float((exported - trained).abs().max())
    share = float((exported - trained).norm() / (trained - base).norm())
    if not (largest <= FLOAT32_TOLERANCE and share < 1 if dtype == "float32" else share <= BFLOAT16_TOLERANCE):
        raise RalfitError(
            f"in {dtype} the export's logits differ from the trained model's by up to {largest:.2g}, which is "
            f"{share:.0%} of the adapter's effect; nothing was written"
        )
    return {"dtype": dtype, "max_logit_difference": largest, "share_of_effect": share}
