"""A PEFT LoRA with a rank of its own in every module."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors import safe_open
from transformers.pytorch_utils import Conv1D

from ralfit.edits.precision import mix_precision
from ralfit.engine.pressure import is_out_of_memory
from ralfit.errors import InputError, RalfitError
from ralfit.model.language_model import LanguageModel

WEIGHTS = "adapter_model.safetensors"


def lora_config(model: Any, ranks: Mapping[str, int], scale: float = 2.0, dropout: float = 0.0) -> LoraConfig:
    """Alpha follows each rank, so rank never changes the update's scale. Rank 0 leaves a module out."""
    modules = dict(model.named_modules())
    if unknown := [name for name in ranks if name not in modules]:
        raise InputError(f"the model has no module {unknown[0]}")
    kept = {name: int(rank) for name, rank in ranks.items() if rank}
    patterns = {re.escape(name): rank for name, rank in kept.items()}  # PEFT reads these keys as regular expressions
    return LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        target_modules=list(kept),
        r=max(kept.values()),
        lora_alpha=scale * max(kept.values()),
        rank_pattern=patterns,
        alpha_pattern={pattern: scale * rank for pattern, rank in patterns.items()},
        lora_dropout=dropout,
        fan_in_fan_out=any(isinstance(modules[name], Conv1D) for name in kept),
    )


@contextmanager
def attached(model: Any, config: Any, seed: int) -> Iterator[PeftModel]:
    """A new adapter of any PEFT kind, injected into `model` for the length of the block."""
    torch.manual_seed(seed)
    with _restoring(model):
        yield get_peft_model(model, config)


@contextmanager
def new_lora(model: Any, ranks: Mapping[str, int], scale: float, dropout: float, seed: int) -> Iterator[PeftModel]:
    with attached(model, lora_config(model, ranks, scale, dropout), seed) as adapter:
        layers = {name: each for name, each in model.named_modules() if isinstance(each, BaseTunerLayer)}
        built = {name: (layer.r["default"], round(layer.scaling["default"], 6)) for name, layer in layers.items()}
        if built != {name: (rank, round(scale, 6)) for name, rank in ranks.items() if rank}:
            raise RalfitError("PEFT did not give the modules the ranks and the scale that were asked for")
        mix_precision(model.eval())
        yield adapter


@contextmanager
def dropping_out(model: Any) -> Iterator[None]:
    """The adapter's dropout is on inside the block. The base model's stays off, as it was for the references."""
    dropouts = [module for name, module in model.named_modules() if ".lora_dropout" in name]
    try:
        for module in dropouts:
            module.training = True
        yield
    finally:
        for module in dropouts:
            module.training = False


@contextmanager
def loaded(model: Any, folder: Path, trainable: bool = False) -> Iterator[PeftModel]:
    with _restoring(model):
        try:
            config = PeftConfig.from_pretrained(folder)
            outer = _outer_name(model, config)
            adapter = PeftModel.from_pretrained(
                model, folder, is_trainable=trainable, config=config, key_mapping={outer: ""} if outer else None
            )
        except (RuntimeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(f"the adapter in {folder} does not fit this model: {str(error)[:200]!r}") from None
        with safe_open(folder / WEIGHTS, "pt") as stored:  # PEFT ignores weights that match no module
            expected = get_peft_model_state_dict(adapter, save_embedding_layers=False)
            names = {key.replace(outer, "") for key in stored.keys()}  # noqa: SIM118
            if odd := sorted(key for key in names ^ set(expected) if "lora_" in key):
                raise InputError(f"the adapter in {folder} does not fit this model: {odd[0]} is on one side only")
        mix_precision(model.eval())
        yield adapter


def _outer_name(model: Any, config: Any) -> str:
    """An export names its modules as a multimodal checkpoint does, even where only the text part of that is loaded.

    Takes that part of the names out of `config`, and returns it.
    """
    outer, targets = "language_model.", config.target_modules
    if any(outer in name for name, _ in model.named_modules()) or not any(outer in name for name in targets or ()):
        return ""
    config.target_modules = {name.replace(outer, "") for name in targets}
    for patterns in (config.rank_pattern, config.alpha_pattern):
        patterns |= {name.replace(re.escape(outer), ""): patterns.pop(name) for name in list(patterns)}
    return outer


@contextmanager
def applied(lm: LanguageModel, folder: Path) -> Iterator[LanguageModel]:
    with loaded(lm.engine.model, folder / "adapter"):
        yield lm


def save_adapter(adapter: PeftModel, folder: Path) -> int:
    """Writes the same bytes for the same weights, and returns how many parameters they are."""
    config = adapter.peft_config["default"]
    config.target_modules = sorted(config.target_modules)  # a set, whose order differs between processes
    adapter.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)
    return sum(each.numel() for each in get_peft_model_state_dict(adapter, save_embedding_layers=False).values())


@contextmanager
def _restoring(model: Any) -> Iterator[None]:
    """Puts the original modules back, also when PEFT fails half way through injecting."""
    children = {module: dict(module.named_children()) for module in model.modules()}
    attributes = set(vars(model))
    try:
        yield
    finally:
        for module, named in children.items():
            for name, child in named.items():
                setattr(module, name, child)
        for name in set(vars(model)) - attributes:
            delattr(model, name)
        model.eval().requires_grad_(False)
