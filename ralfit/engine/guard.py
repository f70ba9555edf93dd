"""Packing is silently wrong on some architectures, so every loaded model is checked before it is packed."""

import inspect
import sys
from typing import Any

import numpy as np
import torch

from ralfit import process
from ralfit.engine.core import Engine
from ralfit.engine.layouts import Limits
from ralfit.engine.packing import MIN_STEM, Tree
from ralfit.engine.paging import PagedStream, Step
from ralfit.engine.pressure import is_out_of_memory
from ralfit.progress import notice

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_REJECTIONS = (RuntimeError, ValueError, TypeError, LookupError, AttributeError)


def guarded_engine(model: Any, pack_tokens: int | None = None) -> Engine:
    """An engine that packs only if that gives what the model's plain forward pass gives."""
    config, limits = model.config.get_text_config(), model_limits(model, model.device.type, pack_tokens)
    engine = Engine(model, limits)
    if engine.seq2seq:
        limits.packs = False
    elif reason := _ruled_out(model, config) or _mismatch(engine):
        limits.packs = False
        notice(f"This model runs one sequence a row, which is slower than packing: {reason}.")
    limits.pages = limits.packs and process.takes_custom_attention(model) and _pages_exactly(engine)
    return engine


def model_limits(model: Any, device: str, pack_tokens: int | None) -> Limits:
    config = model.config.get_text_config()
    budget, row_tokens = (1024, 256) if device == "cpu" else (8192, 512)
    stretches = _rope(config).get("rope_type") in ("dynamic", "longrope")
    return Limits(pack_tokens or budget, row_tokens, _window(config), context_length(config), stretches=stretches)


def context_length(config: Any) -> int:
    stretches = _rope(config).get("rope_type") == "dynamic"
    return (None if stretches else getattr(config, "max_position_embeddings", None)) or sys.maxsize


def _rope(config: Any) -> dict[str, Any]:
    return getattr(config, "rope_parameters", None) or {}


def _window(config: Any) -> int:
    """A 4D mask replaces the model's own sliding window, and some RoPEs change past a length."""
    names = ("sliding_window", "window_size", "attention_chunk_size", "max_position_embeddings")
    sizes = [getattr(config, name, None) for name in names]
    if _rope(config).get("rope_type") == "longrope":
        sizes.append(_rope(config).get("original_max_position_embeddings"))
    return min((size for size in sizes if isinstance(size, int) and size > 0), default=sys.maxsize)


def _ruled_out(model: Any, config: Any) -> str | None:
    if others := set(getattr(config, "layer_types", None) or ()) - _ATTENTION_LAYERS:
        return f"it has {', '.join(sorted(others))} layers, which no mask reaches"
    if "position_ids" not in inspect.signature(model.forward).parameters or getattr(config, "alibi", False):
        return "it takes no position ids"
    return None


@torch.no_grad()
def _mismatch(engine: Engine) -> str | None:
    random = np.random.default_rng(0)

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(random.integers(len(engine.head.layer.weight), size=count).tolist())

    # Enough prompts on one stem to use the key-value cache too, where the window has room for it.
    size = min(6, engine.limits.window // 3)
    stem = tokens(2 * MIN_STEM) if engine.limits.window > 4 * MIN_STEM else ()
    prefix, second = stem + tokens(size), (2, *tokens(size - 1))
    others = [Tree(stem + tokens(2), (tokens(1),)) for _ in range(4 if stem else 0)]
    budget, engine.limits.budget = engine.limits.budget, 2 * MIN_STEM  # or all would go into one row
    try:
        packed, changed = (
            engine.predict([*others, Tree(prefix, ((0, *tokens(size - 1)), second))]).log_probs()[-size:]
            for _ in range(2)
        )
    except _REJECTIONS as error:
        if is_out_of_memory(error):
            raise
        return f"it rejects a packed row ({type(error).__name__})"
    finally:
        engine.limits.budget = budget
    logits = engine.model(input_ids=torch.tensor([prefix + second], device=engine.device)).logits[0, -size - 1 : -1]
    plain = logits.float().log_softmax(-1)[range(size), second].to(packed.device)
    exact = engine.model.dtype == torch.float32
    if (packed - changed).abs().max() > (1e-4 if exact else 0.05):
        return "one answer leaks into the next"
    if (packed - plain).abs().mean() > (1e-3 if exact else 0.3):
        return "packed and plain passes disagree"
    return None


@torch.no_grad()
def _pages_exactly(engine: Engine) -> bool:
    # The lowest ids are special tokens, after which rounding alone moves the scores as much as a fault would.
    tokens = range(len(engine.head.layer.weight) // 8, len(engine.head.layer.weight))
    prompts = [tuple(tokens[:5]), (*tokens[:2], *tokens[5:9])]
    try:
        (logits,) = engine.head.logits(PagedStream(engine, prompts, 16).states([Step(0), Step(1)])[1:])
    except _REJECTIONS as error:
        if is_out_of_memory(error):
            raise
        return False
    plain = engine.model(input_ids=torch.tensor(prompts[1:], device=engine.device)).logits[0, -1].float()
    paged = logits[0].float().log_softmax(-1)
    difference = paged.exp() @ (paged - plain.log_softmax(-1).to(paged.device)).abs()
    return bool(difference < (1e-3 if engine.model.dtype == torch.float32 else 0.3))
