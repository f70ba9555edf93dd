"""How fast this machine would run a model, timed on one layer of its width with random weights."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from transformers import LlamaConfig, LlamaModel

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.model.loading import pick_device, pick_dtype, skeleton

WIDEST, HEAD = 2048, 64  # wider layers take the same time for each weight
WRITING = 16  # answers that are being written at once, averaged over a job
REPEATS = 5


class Pace(NamedTuple):
    """Seconds a token."""

    read: float  # in a prompt
    written: float
    per_weight: float  # of a token that is read, for each weight that it meets
    width: int


@torch.no_grad()
def measure_pace(config: ModelConfig, runtime: RuntimeConfig) -> Pace:
    """No weights are downloaded."""
    shape, device = skeleton(config), pick_device(runtime)
    vocabulary, hidden = shape.get_output_embeddings().weight.shape
    heads = max(1, min(hidden, WIDEST) // HEAD)
    sizes = {"hidden_size": heads * HEAD, "intermediate_size": 3 * heads * HEAD, "num_attention_heads": heads}
    layer = LlamaModel(LlamaConfig(vocab_size=4, num_hidden_layers=1, use_cache=False, **sizes))
    layer.to(device, pick_dtype(config, device))

    def per_weight(rows: int, length: int) -> float:
        tokens = torch.zeros(rows, length, dtype=torch.long, device=device)
        seconds = _least_seconds(lambda: layer(tokens).last_hidden_state[0, 0, 0].item())
        return seconds / tokens.numel() / layer.num_parameters()

    reading, weights = per_weight(4 if device == "cpu" else 32, 128), _active_weights(shape)
    return Pace(reading * weights, per_weight(WRITING, 1) * (weights + vocabulary * hidden), reading, hidden)


def _least_seconds(work: Callable[[], object]) -> float:
    """The first try builds kernels, and any may be interrupted by another process."""
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def _active_weights(shape: Any) -> float:
    """Those that one token meets between the embedding and the output layer."""
    chosen = getattr(shape.config.get_text_config(), "num_experts_per_tok", None)
    outer = {id(each.weight) for each in (shape.get_input_embeddings(), shape.get_output_embeddings())}
    inner = [each for each in shape.parameters() if id(each) not in outer]
    return sum(each.numel() * (chosen / len(each) if chosen and each.ndim == 3 else 1) for each in inner)
