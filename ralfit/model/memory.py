"""Estimates a model's memory before it is downloaded or loaded, and decides where it goes and how large a pass is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from ralfit.config import ModelConfig
from ralfit.engine.generation import CACHED_BATCHES
from ralfit.engine.layouts import Limits
from ralfit.engine.pressure import release_memory
from ralfit.errors import InputError
from ralfit.model.discovery import layers_of

GIB = 2**30
NF4_BYTES = 0.5625  # four bits, and a float32 scale for every 64 weights
SMALLEST_PASS = 128  # tokens; a model is refused if training would not fit even then
WORKING_BYTES = 2**28  # the adapter, its optimiser, and the logits of one chunk
USABLE = 0.9  # of what the weights leave free
SLACK = 1.4  # temporary tensors leave gaps between those that are kept; measured with glibc's allocator
_CHANGED_LOGITS = ("final_logit_softcapping", "logit_scale", "logits_scaling")


def is_quantized(shape: Any, config: ModelConfig) -> bool:
    """In memory: FP8 and MXFP4 weights are expanded."""
    stored = _stored_settings(shape)
    return config.quantize == "4bit" or bool(stored.get("load_in_4bit") or stored.get("load_in_8bit"))


def weight_bytes(shape: Any, itemsize: int, quantized: bool) -> float:
    """`shape` is the model without weights. The output layer is never quantised, nor are experts in one tensor."""
    total = sum(parameter.numel() for parameter in shape.parameters())
    matrices = {each for each in shape.modules() if quantized and isinstance(each, nn.Linear | Conv1D)}
    small = sum(each.weight.numel() for each in matrices - {shape.get_output_embeddings()})
    return (total - small) * itemsize + small * (1 if _stored_settings(shape).get("load_in_8bit") else NF4_BYTES)


class TokenBytes(NamedTuple):
    trained: int  # what the backward pass keeps of it: every layer's activations, and any changed logits
    recomputed: int  # the same when it keeps only the layers' inputs
    cached: int  # its keys and values


def token_bytes(model: Any, itemsize: int, fused: bool = False) -> TokenBytes:
    config = model.config.get_text_config(decoder=True)
    vocabulary, hidden = model.get_output_embeddings().weight.shape
    layers = len(layers_of(model.get_decoder())) * (2 if model.config.is_encoder_decoder else 1)
    heads = getattr(config, "num_attention_heads", None) or 1
    head_size = getattr(config, "head_dim", None) or hidden // heads
    groups = getattr(config, "num_key_value_heads", None) or heads
    ffn = _ffn_width(config, hidden)
    logits = 4 * vocabulary * any(getattr(config, name, None) for name in _CHANGED_LOGITS)
    if fused:  # each norm's input and output, attention's two and three of the FFN
        layer = (4 * hidden + 2 * (heads + groups) * head_size + 3 * ffn) * itemsize
    else:  # two norms keep their inputs in float32; attention keeps four tensors and a LoRA's input, a gated FFN four
        layer = 2 * hidden * 4 + (5 * heads * head_size + 4 * ffn) * itemsize
    return TokenBytes(
        trained=int(SLACK * (layers * layer + logits)),
        recomputed=int(SLACK * (layers * hidden * itemsize + 2 * layer + logits)),
        cached=layers * 2 * groups * head_size * itemsize,
    )


def needed_bytes(shape: Any, itemsize: int, quantized: bool) -> float:
    """The peak of the smallest training step, without recomputing activations."""
    activations = SMALLEST_PASS * token_bytes(shape, itemsize).trained
    return weight_bytes(shape, itemsize, quantized) + WORKING_BYTES + activations


def free_bytes(device: str) -> list[int]:
    """On each device of this kind."""
    available = psutil.virtual_memory().available
    if device == "cpu":
        return [available]
    release_memory()
    if device == "mps":
        return [min(available, torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())]
    return [torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count())]


def total_bytes(device: str) -> list[int]:
    if device == "cuda":
        return [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]
    return [torch.mps.recommended_max_memory() if device == "mps" else psutil.virtual_memory().total]


def placement(shape: Any, config: ModelConfig, dtype: torch.dtype, device: str, free: Sequence[int] = ()) -> str:
    """A `device_map`: the one device if the model can be trained there, else all GPUs. Too large a model is refused."""
    quantized = is_quantized(shape, config)
    need = needed_bytes(shape, dtype.itemsize, quantized)
    if need > GIB and not free:
        release_memory()
    free = free or free_bytes(device)
    if need <= free[0]:
        return device
    if need <= sum(free):
        return "balanced"
    smaller = {"model.dtype=bfloat16": needed_bytes(shape, 2, quantized)}
    if not _stored_settings(shape):
        smaller["model.quantize=4bit"] = needed_bytes(shape, dtype.itemsize, True)
    fitting = [f"--set {option} ({size / GIB:.1f} GiB)" for option, size in smaller.items() if size <= sum(free)]
    largest = (
        f"a dense model of up to about {0.6 * sum(free) / NF4_BYTES / 1e9:.1f}B parameters with model.quantize=4bit"
    )
    raise InputError(
        f"{config.name} needs about {need / GIB:.1f} GiB, and {device} has {sum(free) / GIB:.1f} GiB free. "
        f"What would fit: {' or '.join(fitting) or largest}"
    )


def fit_limits(limits: Limits, token: TokenBytes, free: float) -> None:
    """Lower the limits to what fits in the bytes that the weights leave free. The cache gets half of them."""
    spare = USABLE * free - WORKING_BYTES
    if spare < limits.budget * token.trained:
        limits.training_budget = min(limits.budget, _rounded_down(spare / token.trained))
    limits.budget = min(limits.budget, _rounded_down(spare / 2 / (CACHED_BATCHES * token.cached)))


def _stored_settings(shape: Any) -> dict[str, Any]:
    return getattr(shape.config, "quantization_config", None) or {}


def _ffn_width(config: Any, hidden: int) -> int:
    """Of all the experts that one token goes through."""
    width = getattr(config, "moe_intermediate_size", None) or getattr(config, "intermediate_size", None) or 4 * hidden
    return (max(width) if isinstance(width, list) else width) * (getattr(config, "num_experts_per_tok", None) or 1)


def _rounded_down(tokens: float) -> int:
    """To a power of two, so that the plan, and with it the rounding of results, seldom differs between runs."""
    return 2 ** int(math.log2(max(tokens, SMALLEST_PASS)))
