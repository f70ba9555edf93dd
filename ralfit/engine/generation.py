"""Greedy generation. Many sequences share a row and its cache, so a primer's keys and values are held once a row."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import Cache

from ralfit.engine.core import Engine
from ralfit.engine.layouts import additive_mask, cache_argument, cache_of, on_device, run_stem
from ralfit.engine.packing import MIN_STEM, Tokens, shared_length
from ralfit.errors import InputError, RalfitError
from ralfit.progress import progress

ROW_SEQUENCES = 8


class View(NamedTuple):
    """One reading of every prompt. Contrastive decoding has two: other prompts, or the model under another edit."""

    prompts: Sequence[Tokens]
    around: Callable[[], AbstractContextManager[Any]] = nullcontext


def generate(
    engine: Engine,
    views: Sequence[View],
    max_tokens: int,
    stops: Callable[[int], bool],
    combine: Callable[..., Tensor] | None = None,
) -> list[Tokens]:
    """Each prompt's continuation, with the token that stopped it. `combine` merges the views' log-probabilities."""
    prompts = views[0].prompts
    longest = max((len(prompt) for view in views for prompt in view.prompts), default=0)
    if longest + max_tokens > engine.limits.context:
        raise InputError(f"a prompt of {longest} tokens leaves the model no room for {max_tokens} more")
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    results: dict[int, Tokens] = {}

    @torch.no_grad()
    def next_batch() -> dict[int, Tokens]:
        waiting = order[len(results) :]
        own = len(prompts[waiting[0]]) - shared_length(prompts[waiting[0]], prompts[waiting[-1]])
        chosen = waiting[: max(1, engine.limits.budget * 8 // (own + max_tokens))]
        streams = [_stream(engine, [view.prompts[index] for index in chosen], max_tokens) for view in views]
        outputs: list[list[int]] = [[] for _ in chosen]
        active = list(range(len(chosen)))
        while active:
            distributions = []
            for view, stream in zip(views, streams, strict=True):
                with view.around():
                    distributions.append(engine.head.log_probs(stream.states(outputs, active)))
            best = (combine(*distributions) if combine else distributions[0]).max(-1)
            if best.values.isnan().any():
                raise RalfitError("the model gave non-finite logits; its weights or its adapter are damaged")
            for sequence, token in zip(active, best.indices.tolist(), strict=True):
                outputs[sequence].append(token)
            active = [each for each in active if len(outputs[each]) < max_tokens and not stops(outputs[each][-1])]
        return dict(zip(chosen, map(tuple, outputs), strict=True))

    while len(results) < len(prompts):
        results |= engine.within_memory(next_batch)
        progress(len(results), len(prompts))
    return [results[index] for index in range(len(prompts))]


def _stream(engine: Engine, prompts: list[Tokens], max_tokens: int) -> "_PackedStream | _PaddedStream":
    stem = min(shared_length(min(prompts), max(prompts)), min(map(len, prompts)) - 1)
    stem = stem if stem >= MIN_STEM and engine.limits.stems else 0
    own = max(map(len, prompts)) - stem + max_tokens
    fitting = (engine.limits.window - stem) // own
    if engine.limits.packs and fitting > 0:
        return _PackedStream(
            engine, prompts, stem, max(1, min(ROW_SEQUENCES, fitting, 4 * engine.limits.row_tokens // own))
        )
    return _PaddedStream(engine, prompts)


class _PackedStream:
    """Each cache slot has an owner, and a token sees the stem and its own sequence's slots."""

    def __init__(self, engine: Engine, prompts: list[Tokens], stem: int, per_row: int) -> None:
        self.engine, self.prompts, self.stem = engine, prompts, stem
        self.row_of = np.arange(len(prompts)) % -(-len(prompts) // per_row)  # dealt out, so rows are of even length
        self.rows = np.unique(self.row_of)
        self.owners = np.zeros((len(self.rows), 0), dtype=np.int64)
        self.cache: Any = None

    def states(self, outputs: list[list[int]], active: list[int]) -> Tensor:
        model = self.engine.model
        starting = self.cache is None
        if starting:
            self.cache = cache_of(run_stem(model, self.prompts[0][: self.stem], self.engine.run), len(self.rows))
        if not (alive := np.isin(self.rows, self.row_of[active])).all():
            self.cache.batch_select_indices(on_device(model, np.flatnonzero(alive)))
            self.rows, self.owners = self.rows[alive], self.owners[alive]
        cells: list[list[tuple[int, int, int, int]]] = [[] for _ in self.rows]
        last = []
        for sequence, row in zip(active, np.searchsorted(self.rows, self.row_of[active]), strict=True):
            prompt = len(self.prompts[sequence])
            fresh = self.prompts[sequence][self.stem :] if starting else outputs[sequence][-1:]
            start = prompt + len(outputs[sequence]) - len(fresh)
            cells[row] += [(token, at, sequence, at - prompt + 1) for at, token in enumerate(fresh, start)]
            last.append((row, len(cells[row]) - 1))
        width = max(map(len, cells))
        padded = np.array([row + [(0, 0, -1, -1)] * (width - len(row)) for row in cells])
        tokens, positions, owners, depth = np.moveaxis(padded, 2, 0).copy()
        self.owners = np.concatenate([self.owners, owners], axis=1)
        slots = np.arange(self.owners.shape[1])
        visible = (owners[:, :, None] == self.owners[:, None, :]) & (slots <= slots[-width:, None])
        inputs = {
            "input_ids": on_device(model, tokens),
            "position_ids": on_device(model, positions),
            "attention_mask": additive_mask(on_device(model, visible), self.stem, model.dtype),
            cache_argument(model.__class__): self.cache,
            "use_cache": True,
        }
        rows, columns = torch.tensor(last).T
        return self.engine.run(model, inputs, torch.from_numpy(depth))[rows, columns]


class _PaddedStream:
    """One sequence a row with the model's own cache, for models that cannot be packed."""

    def __init__(self, engine: Engine, prompts: list[Tokens]) -> None:
        self.engine, self.prompts = engine, prompts
        self.inputs: dict[str, Any] = {}

    def states(self, outputs: list[list[int]], active: list[int]) -> Tensor:
        model = self.engine.model
        newest = on_device(model, np.array([output[-1:] for output in outputs], dtype=np.int64))
        if not self.inputs:
            self._start()
        elif self.engine.seq2seq:
            self.inputs["decoder_input_ids"] = newest
        else:
            self.inputs["input_ids"] = newest
            self.inputs["attention_mask"] = torch.nn.functional.pad(self.inputs["attention_mask"], (0, 1), value=1)
            self.inputs["position_ids"] = self.inputs["position_ids"][:, -1:] + 1
        width = 1 if self.engine.seq2seq else self.inputs["input_ids"].shape[1]
        depth = torch.arange(1 - width, 1).expand(len(outputs), width) + max(map(len, outputs))
        return self.engine.run(self._forward, self.inputs, depth)[active, -1]

    def _start(self) -> None:
        model, width = self.engine.model, max(map(len, self.prompts))
        padded = on_device(model, np.array([(-1,) * (width - len(prompt)) + prompt for prompt in self.prompts]))
        mask = (padded >= 0).long()
        self.inputs = {"input_ids": padded.clamp(min=0), "attention_mask": mask}
        if self.engine.seq2seq:
            # Padded on the right, since some encoders count positions from the row's start.
            order = (1 - mask).argsort(dim=1, stable=True)
            self.inputs = {name: values.gather(1, order) for name, values in self.inputs.items()}
            encoded = self.engine.run(model.get_encoder(), self.inputs, torch.full(mask.shape, -1))
            start = torch.full_like(mask[:, :1], model.config.decoder_start_token_id)
            self.inputs |= {"input_ids": None, "encoder_outputs": encoded, "decoder_input_ids": start}
        else:
            self.inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)

    def _forward(self, **inputs: Any) -> None:
        output = self.engine.model(**inputs, use_cache=True)
        cache = next(value for value in output.values() if isinstance(value, Cache))
        self.inputs[cache_argument(self.engine.model.__class__)] = cache
