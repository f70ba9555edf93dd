"""Turns spans into forward passes of a model: packed, one sequence a row, or encoder-decoder."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutput

from ralfit.engine.packing import (
    Batch,
    Span,
    Tokens,
    distinct_tokens,
    find_stems,
    packed_batches,
    plain_batch,
    plain_batches,
)

Pass = tuple[Any, dict[str, Any], Batch]
Run = Callable[[Any, dict[str, Any], Tensor], Any]
KeysAndValues = list[tuple[Tensor, Tensor]]

ONE_ROW = 1024  # a tree of up to this many tokens is faster as one row than with a pass of its own for its stem


@dataclass
class Limits:
    budget: int  # tokens in one pass
    row_tokens: int  # the row length to aim for
    window: int  # past this width a packed row is no longer exact
    context: int  # the longest sequence that the model reads
    packs: bool = True
    pages: bool = False  # whether generation may use the paged cache
    stems: bool = True
    graphs: bool = False  # whether training passes may be replayed as CUDA graphs
    training_budget: int | None = None  # set where a training step at the full budget would not fit
    memory_is_short: bool = False  # the trainer then recomputes the activations of more tokens than the budget
    stretches: bool = False  # whether its RoPE changes with a sequence's length


def causal_passes(model: Any, spans: list[Span], limits: Limits, run: Run) -> Iterator[Pass]:
    short = {index: span for index, span in enumerate(spans) if len(span.tokens) <= limits.window}
    long = {index: span for index, span in enumerate(spans) if index not in short}
    # A RoPE that stretches takes its frequencies from the longest sequence in the batch, so each goes alone.
    plain = plain_batches(long, 0 if limits.stretches else limits.budget)
    for batch in plain + ([] if limits.packs else plain_batches(short, limits.budget)):
        yield model, _plain_inputs(model, batch) | {"use_cache": False}, batch
    if not limits.packs:
        return
    stems = find_stems(span.tokens[: span.prompt] for span in short.values() if limits.stems)
    by_stem: dict[Tokens, dict[int, Span]] = defaultdict(dict)
    for index, span in short.items():
        by_stem[stems.get(span.tokens[: span.prompt], ())][index] = span
    one_row = min(ONE_ROW, limits.budget, limits.window)
    for stem in list(filter(None, by_stem)):
        if distinct_tokens(span.tokens for span in by_stem[stem].values()) <= one_row:
            by_stem[()] |= by_stem.pop(stem)
    for stem, members in by_stem.items():
        past = run_stem(model, stem, run)
        row_tokens = min(limits.row_tokens, limits.budget)
        for batch in packed_batches(members, len(stem), row_tokens, limits.window - len(stem), limits.budget):
            ends = on_device(model, batch.ends)
            at = torch.arange(ends.shape[1], device=ends.device)
            visible = (at <= at[:, None]) & (at[:, None] < ends[:, None, :])
            inputs = {
                "input_ids": on_device(model, batch.tokens),
                "position_ids": on_device(model, batch.positions),
                "attention_mask": additive_mask(visible, len(stem), model.dtype),
                cache_argument(model.__class__): cache_of(past, len(ends)) if stem else None,
                "use_cache": bool(stem),
            }
            yield model, inputs, batch


def seq2seq_passes(model: Any, spans: list[Span], limits: Limits, run: Run) -> Iterator[Pass]:
    """Each prompt is encoded once. Relative position biases rule out packing the decoder's rows."""
    start = model.config.decoder_start_token_id
    answers: dict[Tokens, dict[int, Span]] = defaultdict(dict)
    for index, (tokens, prompt, first) in enumerate(spans):
        answers[tokens[:prompt]][index] = Span((start, *tokens[prompt:]), 1, first - prompt + 1)
    prompts = list(answers)
    whole = {number: Span(prompt, len(prompt) + 1, 0) for number, prompt in enumerate(prompts)}
    for encoded in plain_batches(whole, limits.budget):
        inputs = _plain_inputs(model, encoded)
        states = run(model.get_encoder(), inputs, torch.from_numpy(encoded.depth))[0]
        members = [answers[prompts[number]] for number in encoded.reads]
        owners = on_device(model, np.repeat(np.arange(len(members)), [len(member) for member in members]))
        batch = plain_batch({index: span for member in members for index, span in member.items()})
        decoder_inputs = {
            "encoder_outputs": BaseModelOutput(last_hidden_state=states.index_select(0, owners)),
            "attention_mask": inputs["attention_mask"][owners],
            "decoder_input_ids": on_device(model, batch.tokens),
            "use_cache": False,
        }
        yield model, decoder_inputs, batch


def encoder_passes(model: Any, spans: list[Span], limits: Limits) -> Iterator[Pass]:
    for batch in plain_batches(dict(enumerate(spans)), limits.budget):
        yield model.get_encoder(), _plain_inputs(model, batch), batch


def run_stem(model: Any, stem: Tokens, run: Run) -> KeysAndValues:
    if not stem:
        return []
    past = DynamicCache()
    tokens = on_device(model, np.array([stem]))
    causal = torch.ones(1, len(stem), len(stem), dtype=torch.bool, device=tokens.device).tril()
    inputs = {
        "input_ids": tokens,
        "position_ids": torch.arange(len(stem), device=tokens.device)[None],
        "attention_mask": additive_mask(causal, 0, model.dtype),
        cache_argument(model.__class__): past,
        "use_cache": True,
    }
    run(model, inputs, torch.full((1, len(stem)), -1))
    return [(layer.keys, layer.values) for layer in past.layers]


def cache_of(past: KeysAndValues, rows: int) -> Any:
    expanded = DynamicCache()
    for layer, (keys, values) in enumerate(past):
        expanded.update(keys.expand(rows, -1, -1, -1), values.expand(rows, -1, -1, -1), layer)
    return expanded


@cache
def cache_argument(architecture: Any) -> str:
    """What this model calls its cache: the name differs between architectures and releases of transformers."""
    accepted = inspect.signature(architecture.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in accepted), "past_key_values")


def additive_mask(visible: Tensor, stem: int, dtype: torch.dtype) -> Tensor:
    """[rows, queries, keys] -> [rows, 1, queries, stem + keys]. A boolean mask is misread by eager attention."""
    mask = torch.zeros((*visible.shape[:2], stem + visible.shape[2]), dtype=dtype, device=visible.device)
    mask[:, :, stem:].masked_fill_(~visible, torch.finfo(dtype).min)
    return mask[:, None]


def on_device(model: Any, array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(model.get_input_embeddings().weight.device)


def _plain_inputs(model: Any, batch: Batch) -> dict[str, Any]:
    real = np.arange(batch.tokens.shape[1]) < batch.lengths[:, None]
    return {"input_ids": on_device(model, batch.tokens), "attention_mask": on_device(model, real).long()}
