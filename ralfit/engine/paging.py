"""Generation on a paged cache: every token has one slot, and a sequence is the list of its tokens' slots.

A passage is computed once for all its questions, no pass holds padding, and a finished sequence frees its slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from ralfit import process
from ralfit.engine.core import Engine
from ralfit.engine.layouts import additive_mask, on_device
from ralfit.engine.packing import Tokens, shared_length

NAME = "ralfit_paged"
SEGMENT = 128  # of a long prompt's tokens attend together; in a longer run more of the scores are masked
# In query-key products: what one more call of the attention kernel costs, and what fetching one key does.
CALL_COST, GPU_CALL_COST, FETCH_COST = 500, 2**17, 8


class Step(NamedTuple):
    """One sequence in a step: a prompt that starts, or a row of the previous step with one more token."""

    prompt: int
    parent: int | None = None
    tokens: Tokens = ()  # all that is written so far


class _Segment(NamedTuple):
    """Consecutive tokens of one sequence."""

    tokens: Tokens
    path: np.ndarray  # the slots of the sequence up to these tokens' last
    prompt_length: int


class PagedStream:
    """Prompts must start in order, and share most when they are sorted."""

    def __init__(self, engine: Engine, prompts: Sequence[Tokens], slots: int) -> None:
        self.engine, self.prompts, self.slots = engine, prompts, slots
        # A prompt's last token is its own: its state is read, and an edit may change it.
        pairs = zip([(), *prompts], prompts, strict=False)
        self.shared = [shared_length(before[:-1], prompt[:-1]) for before, prompt in pairs]
        self.layers: list[tuple[Tensor, Tensor]] = []  # keys and values, [slots, heads, size]
        self.paths: list[np.ndarray] = []
        self.newest_prompt = np.zeros(0, dtype=np.int64)  # kept, since the next prompt may share its start

    def cost(self, prompt: int, copies: int) -> int:
        return len(self.prompts[prompt]) - self.shared[prompt]

    def room(self, steps: Sequence[Step]) -> int:
        return len(self._free(steps))

    def states(self, steps: Sequence[Step]) -> Tensor:
        """[steps, hidden]: the final state at each sequence's last token."""
        free, paths, segments = self._free(steps), [], []
        for prompt, parent, written in steps:
            if parent is None:
                past, fresh = self.newest_prompt[: self.shared[prompt]], self.prompts[prompt][self.shared[prompt] :]
            else:
                past, fresh = self.paths[parent], written[-1:]
            path, free = np.concatenate([past, free[: len(fresh)]]), free[len(fresh) :]
            if parent is None:
                self.newest_prompt = path
            paths.append(path)
            size = min(SEGMENT, self.engine.limits.budget)
            for start in range(0, len(fresh), size):
                end = len(past) + start + size
                segments.append(_Segment(fresh[start : start + size], path[:end], len(self.prompts[prompt])))
        self.paths = paths
        last_slots = np.array([path[-1] for path in paths])
        return torch.cat([self._run(batch, last_slots) for batch in _batches(segments, self.engine.limits.budget)])

    def _free(self, steps: Sequence[Step]) -> np.ndarray:
        free = np.ones(self.slots, dtype=bool)
        for path in (self.newest_prompt, *(self.paths[step.parent] for step in steps if step.parent is not None)):
            free[path] = False
        return np.flatnonzero(free)

    def _run(self, segments: list[_Segment], last_slots: np.ndarray) -> Tensor:
        model = self.engine.model
        positions = [np.arange(len(each.path) - len(each.tokens), len(each.path)) for each in segments]
        depth = np.concatenate([at - each.prompt_length + 1 for each, at in zip(segments, positions, strict=True)])
        slots = np.concatenate([each.path[-len(each.tokens) :] for each in segments])
        call_cost = CALL_COST if self.engine.device.type == "cpu" else GPU_CALL_COST
        blocks = [_block(each) for each in _neighbours(segments, self.slots, call_cost)]
        inputs = {
            "input_ids": on_device(model, np.concatenate([each.tokens for each in segments])[None]),
            "position_ids": on_device(model, np.concatenate(positions)[None]),
            "use_cache": False,
            "paged_pass": _Pass(self, torch.from_numpy(slots), blocks),
        }
        with process.attending_with(model, NAME):
            final = self.engine.run(model, inputs, torch.from_numpy(depth[None]))[0]
        return final[torch.from_numpy(np.flatnonzero(np.isin(slots, last_slots))).to(final.device)]


def _batches(segments: list[_Segment], budget: int) -> Iterator[list[_Segment]]:
    batch, size = list[_Segment](), 0
    for segment in segments:
        if size + len(segment.tokens) > budget:
            yield batch
            batch, size = [], 0
        batch.append(segment)
        size += len(segment.tokens)
    yield batch


def _neighbours(segments: list[_Segment], slots: int, call_cost: int) -> Iterator[list[_Segment]]:
    """Runs of segments for which one masked call is cheaper than a call each."""
    run, queries, keys, seen = list[_Segment](), 0, 0, np.zeros(slots, dtype=bool)
    for segment in segments:
        shared = int(seen[segment.path].sum())
        masked = queries * (len(segment.path) - shared) + len(segment.tokens) * (keys - shared)
        if masked > call_cost + FETCH_COST * shared:
            yield run
            run, queries, keys, shared, seen = [], 0, 0, 0, np.zeros_like(seen)
        run.append(segment)
        queries, keys = queries + len(segment.tokens), keys + len(segment.path) - shared
        seen[segment.path] = True
    yield run


def _block(segments: list[_Segment]) -> tuple[Tensor, Tensor]:
    """The slots that these segments read, and [queries, slots] whether each token sees each."""
    slots = np.unique(np.concatenate([each.path for each in segments]))
    rows = []
    for tokens, path, _ in segments:
        positions = np.full(len(slots), len(path))
        positions[np.searchsorted(slots, path)] = np.arange(len(path))
        rows.append(positions <= np.arange(len(path) - len(tokens), len(path))[:, None])
    return torch.from_numpy(slots), torch.from_numpy(np.concatenate(rows))


@dataclass
class _Pass:
    """What each layer's attention needs, in one forward pass."""

    stream: PagedStream
    slots: Tensor
    blocks: list[tuple[Tensor, Tensor]]
    layer: int = 0
    placed: dict[tuple[torch.device, int], tuple[Tensor, list[tuple[Tensor, Tensor]]]] = field(default_factory=dict)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        """Each is [heads, tokens, size]. Returns [tokens, heads, size]."""
        layers, groups = self.stream.layers, len(key)
        if self.layer == len(layers):
            shape = (self.stream.slots, groups)
            layers.append((key.new_empty(*shape, key.shape[2]), value.new_empty(*shape, value.shape[2])))
        keys, values = layers[self.layer]
        self.layer += 1
        # Query heads that share a key head become one taller matrix, so keys are never repeated.
        slots, blocks = self._placed(query, len(query) // groups)
        keys.index_copy_(0, slots, key.transpose(0, 1))
        values.index_copy_(0, slots, value.transpose(0, 1))
        parts = query.split([len(visible) for _, visible in self.blocks], 1)
        outputs = []
        for queries, (read, mask) in zip(parts, blocks, strict=True):
            seen_keys, seen_values = (each.index_select(0, read).transpose(0, 1)[None] for each in (keys, values))
            tall = queries.reshape(1, groups, -1, queries.shape[2])
            output = scaled_dot_product_attention(tall, seen_keys, seen_values, mask, scale=scaling)
            outputs.append(output.reshape(*queries.shape[:2], -1).transpose(0, 1))
        return torch.cat(outputs)

    def _placed(self, like: Tensor, repeats: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        if (where := (like.device, repeats)) not in self.placed:
            blocks = [
                (read.to(like.device), additive_mask(visible.to(like.device).repeat(1, repeats, 1), 0, like.dtype))
                for read, visible in self.blocks
            ]
            self.placed[where] = self.slots.to(like.device), blocks
        return self.placed[where]


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    return options["paged_pass"].attend(query[0], key[0], value[0], options.get("scaling"))[None], None


AttentionInterface.register(NAME, _attention)
