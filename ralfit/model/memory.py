"""Estimates a model's memory before it is downloaded or loaded, and decides where it goes."""

from typing import Any

import psutil
import torch

from ralfit.config import ModelConfig
from ralfit.errors import InputError
from ralfit.model.source import stored_quantization

GIB = 2**30
HEADROOM = 1.15  # for activations, the adapter and its optimiser, at a small packing budget
NF4_BYTES = 0.5625  # four bits, and a float32 scale for every 64 weights


def needed_bytes(shape: Any, itemsize: int, quantized: bool) -> float:
    total = sum(parameter.numel() for parameter in shape.parameters())
    tables = {layer.weight for layer in (shape.get_input_embeddings(), shape.get_output_embeddings())}
    kept = sum(table.numel() for table in tables) if quantized else total
    return HEADROOM * (kept * itemsize + (total - kept) * NF4_BYTES)


def free_bytes(device: str) -> list[int]:
    if device == "cuda":
        return [torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count())]
    return [psutil.virtual_memory().available]


def placement(shape: Any, config: ModelConfig, dtype: torch.dtype, device: str) -> str:
    """A `device_map`: the one device if the model fits there, else all GPUs. Too large a model is refused."""
    quantized = config.quantize == "4bit" or stored_quantization(config) == "bitsandbytes"
    need, free = needed_bytes(shape, dtype.itemsize, quantized), free_bytes(device)
    if need <= free[0]:
        return device
    if need <= sum(free):
        return "balanced"
    smaller = {
        "model.dtype=bfloat16": needed_bytes(shape, 2, False),
        "model.quantize=4bit": needed_bytes(shape, 2, True),
    }
    fitting = [f"--set {option} ({size / GIB:.1f} GiB)" for option, size in smaller.items() if size <= sum(free)]
    largest = f"a model of up to {sum(free) / HEADROOM / NF4_BYTES / 1e9:.1f}B parameters with model.quantize=4bit"
    raise InputError(
        f"{config.name} needs about {need / GIB:.1f} GiB, and {device} has {sum(free) / GIB:.1f} GiB free. "
        f"What would fit: {' or '.join(fitting) or largest}"
    )
