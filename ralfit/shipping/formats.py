"""The export formats. Each writes a trained adapter to a folder, and loads what it wrote as a user would."""

import gc
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForImageTextToText

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.edits.factors import Factors, lora_layers
from ralfit.edits.lora import loaded, save_adapter
from ralfit.errors import InputError
from ralfit.model.loading import load_architecture, load_model, load_tokenizer
from ralfit.model.source import model_folder, stored_quantization
from ralfit.shipping.adapter_files import SETTINGS, copy_adapter, decoder_name, decoder_names, is_wrapper
from ralfit.shipping.factors import as_adapter, rank_of, uniform_factors
from ralfit.shipping.gguf_adapter import family_of, read_gguf_adapter, write_gguf_adapter
from ralfit.shipping.privacy import public_name

# What a server or a converter reads beside the weights, and `save_pretrained` leaves out.
_CHECKPOINT_FILES = ["*processor_config.json", "chat_template.json", "*.model", "vocab.json", "merges.txt", "LICENSE*"]


@dataclass
class Source:
    """A trained adapter and its base model."""

    adapter: Path
    config: ModelConfig
    runtime: RuntimeConfig

    @cached_property
    def model(self) -> Any:
        return load_model(self.config, self.runtime)

    @cached_property
    def architecture(self) -> Any:
        """The checkpoint's own, which may hold more than `model` does."""
        return load_architecture(self.config)

    @cached_property
    def factors(self) -> dict[str, Factors]:
        return uniform_factors(self.model, self.adapter)


class Format(NamedTuple):
    write: Callable[[Source, Path], int | None]  # returns the largest rank
    reloaded: Callable[[Source, Path], AbstractContextManager[Any]]


def check_format(config: ModelConfig, format: str) -> None:
    """Needs no weights."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(FORMATS)}")
    if format == "gguf":
        family_of(load_architecture(config))
    stored = stored_quantization(config)
    if format == "merged" and stored and (stored == "bitsandbytes" or is_wrapper(load_architecture(config))):
        raise InputError(
            f"an adapter cannot be merged into the {stored} weights of {config.name}; export it as portable, or train "
            "on the unquantised model"
        )


def _write_peft(source: Source, out: Path) -> int:
    _publish(source, source.adapter, out)
    return json.loads((out / SETTINGS).read_bytes())["r"]


def _write_portable(source: Source, out: Path) -> int:
    targets = sorted({name.rpartition(".")[2] for name in source.factors})
    if is_wrapper(source.architecture):  # a vision tower has modules of the same names
        decoder = source.model.get_decoder().named_modules(prefix=decoder_name(source.model))
        targets = [name for name, _ in decoder if name.rpartition(".")[2] in targets]
    with TemporaryDirectory() as folder:
        with as_adapter(source.model, source.factors, targets) as uniform:
            save_adapter(uniform, Path(folder))
        _publish(source, Path(folder), out)
    return rank_of(source.factors)


def _publish(source: Source, adapter: Path, out: Path) -> None:
    copy_adapter(adapter, out, public_name(source.config.name), *decoder_names(source.model, source.architecture))


@contextmanager
def _reloaded_adapter(source: Source, out: Path) -> Iterator[Any]:
    ours, theirs = decoder_names(source.model, source.architecture)
    with TemporaryDirectory() as folder:
        copy_adapter(out, Path(folder), source.config.name, theirs, ours)
        with loaded(source.model, Path(folder)):
            yield source.model


def _write_gguf(source: Source, out: Path) -> int:
    write_gguf_adapter(source.factors, source.architecture, out)
    return rank_of(source.factors)


@contextmanager
def _reloaded_gguf(source: Source, out: Path) -> Iterator[Any]:
    factors = read_gguf_adapter(source.factors, source.architecture, out)
    with as_adapter(source.model, factors, list(factors)):
        yield source.model


def _write_merged(source: Source, out: Path) -> None:
    """Each sum is taken in float32 and rounded once. It uses up `source.model`."""
    model, checkpoint = source.model, model_folder(source.config)
    del source.model
    with loaded(model, source.adapter), torch.no_grad():
        for layer in lora_layers(model).values():
            weight = layer.get_base_layer().weight
            weight.copy_(weight.float() + layer.get_delta_weight("default").float())
    if type(model.config) is not type(source.architecture):  # only the text part was loaded
        whole = AutoModelForImageTextToText.from_pretrained(checkpoint, use_safetensors=True, use_kernels=False)
        whole.get_decoder().load_state_dict(model.get_decoder().state_dict(), assign=True)
        whole.tie_weights()
        model = whole.to(model.dtype)
    model.save_pretrained(out)
    load_tokenizer(source.config).save_pretrained(out)
    for pattern in _CHECKPOINT_FILES:
        for path in checkpoint.glob(pattern):
            if path.is_file():
                shutil.copyfile(path, out / path.name)


@contextmanager
def _reloaded_model(source: Source, out: Path) -> Iterator[Any]:
    gc.collect()  # the first copy holds cycles, and both may not fit
    yield load_model(source.config.model_copy(update={"name": str(out), "revision": None}), source.runtime)


FORMATS = {
    "peft": Format(_write_peft, _reloaded_adapter),
    "portable": Format(_write_portable, _reloaded_adapter),
    "merged": Format(_write_merged, _reloaded_model),
    "gguf": Format(_write_gguf, _reloaded_gguf),
}
