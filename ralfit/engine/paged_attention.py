"""Attention over the paged cache. Tokens that read much the same slots form a block, and like blocks share a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from ralfit.engine.attention import attend
from ralfit.engine.layouts import additive_mask
from ralfit.engine.packing import Tokens, rounded_up

NAME = "ralfit_paged"
# In query-key products: what one more block costs, what fetching one key does, and what one more call does.
BLOCK_COST, FETCH_COST, CALL_COST, GPU_CALL_COST = 200, 16, 16_000, 2**20
MAX_PRODUCTS = 2**17  # in one call on a CPU, so that its scores stay in the processor's cache


class Segment(NamedTuple):
    """Consecutive tokens of one sequence."""

    tokens: Tokens
    path: np.ndarray  # the slots of the sequence up to these tokens' last
    prompt_length: int


class _Block(NamedTuple):
    first: int  # its first token's place in the pass
    slots: np.ndarray
    visible: np.ndarray  # [tokens, slots]


class _Call(NamedTuple):
    """Blocks padded to one shape. The indices count the rows of [tokens x heads, size] and [slots x groups, size]."""

    queries: Tensor
    keys: Tensor
    mask: Tensor  # [blocks x groups, queries x repeats, keys]


class _Plan(NamedTuple):
    slots: Tensor
    calls: list[_Call]
    outputs: Tensor  # for each token and head, its row among those of all calls


@dataclass
class PagedPass:
    """What each layer's attention needs in one forward pass. Tokens past those of the segments are padding."""

    layers: list[tuple[Tensor, Tensor]]  # the cache: keys and values, [slots, groups, size]
    capacity: int
    segments: Sequence[Segment]
    slots: np.ndarray  # of the segments' tokens
    layer: int = 0
    plans: dict[tuple[torch.device, int, int], _Plan] = field(default_factory=dict)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
        """Each is [tokens, heads, size], and so is the result."""
        tokens, heads, groups = *query.shape[:2], key.shape[1]
        if self.layer == len(self.layers):
            shape = (self.capacity, groups)
            self.layers.append((key.new_empty(*shape, key.shape[2]), value.new_empty(*shape, value.shape[2])))
        keys, values = self.layers[self.layer]
        self.layer += 1
        if (kind := (query.device, heads, groups)) not in self.plans:
            self.plans[kind] = self._plan(query, groups)
        slots, calls, places = self.plans[kind]
        keys.index_copy_(0, slots, key[: len(slots)])
        values.index_copy_(0, slots, value[: len(slots)])
        sources, outputs = [each.flatten(0, 1) for each in (query, keys, values)], []
        for asking, read, mask in calls:
            picked = zip(sources, (asking, read, read), strict=True)
            tall, seen, held = (rows.index_select(0, at).view(len(mask), -1, rows.shape[1]) for rows, at in picked)
            outputs.append(attend(tall, seen, held, mask, scaling).flatten(0, 1))
        return torch.cat(outputs).index_select(0, places).view(tokens, heads, -1)

    def _plan(self, query: Tensor, groups: int) -> _Plan:
        (tokens, heads), calls, done = query.shape[:2], [], 0
        by_group, outputs = np.arange(heads).reshape(groups, 1, -1), np.zeros(tokens * heads, dtype=np.int64)

        def placed(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(query.device)

        for blocks in _alike(list(_blocks(self.segments, self.capacity)), query.is_cpu):
            asking, read, visible = _stacked(blocks)
            rows = (asking[:, None, :, None] * heads + by_group).ravel()
            outputs[rows] = done + np.arange(len(rows))
            done += len(rows)
            mask = additive_mask(placed(visible), 0, query.dtype)[:, :, :, None]
            mask = mask.expand(-1, groups, -1, heads // groups, -1).reshape(len(blocks) * groups, -1, read.shape[1])
            keys = (read[:, None] * groups + np.arange(groups)[:, None]).ravel()
            calls.append(_Call(placed(rows), placed(keys), mask))
        return _Plan(placed(self.slots), calls, placed(outputs))


def _cost(queries: int, keys: int) -> int:
    return BLOCK_COST + (queries + FETCH_COST) * keys


def _blocks(segments: Sequence[Segment], capacity: int) -> Iterator[_Block]:
    """A block grows for as long as that lowers its cost a token: shared keys are fetched once, and others masked."""
    run, first, queries, keys, seen = list[Segment](), 0, 0, 0, np.zeros(capacity, dtype=bool)
    for segment in segments:
        shared = int(np.count_nonzero(seen[segment.path]))
        joined = _cost(queries + len(segment.tokens), keys + len(segment.path) - shared)
        alone, so_far = _cost(len(segment.tokens), len(segment.path)), _cost(queries, keys)
        if run and joined - so_far > min(alone, so_far * len(segment.tokens) / queries):
            yield _block(run, first, np.flatnonzero(seen))
            run, first, queries, keys, shared, seen = [], first + queries, 0, 0, 0, np.zeros_like(seen)
        run.append(segment)
        queries, keys = queries + len(segment.tokens), keys + len(segment.path) - shared
        seen[segment.path] = True
    yield _block(run, first, np.flatnonzero(seen))


def _block(segments: list[Segment], first: int, slots: np.ndarray) -> _Block:
    rows = []
    for tokens, path, _ in segments:
        positions = np.full(len(slots), len(path))
        positions[slots.searchsorted(path)] = np.arange(len(path))
        rows.append(positions <= np.arange(len(path) - len(tokens), len(path))[:, None])
    return _Block(first, slots, np.concatenate(rows))


def _alike(blocks: list[_Block], on_cpu: bool) -> Iterator[list[_Block]]:
    """Groups in which padding costs less than another call would."""
    group, queries, keys = list[_Block](), 0, 0
    for block in sorted(blocks, key=lambda block: block.visible.size, reverse=True):
        tall, wide = max(queries, len(block.visible)), max(keys, len(block.slots))
        together = (len(group) + 1) * _cost(tall, wide)
        apart = len(group) * _cost(queries, keys) + _cost(*block.visible.shape)
        dearer = together > apart + (CALL_COST if on_cpu else GPU_CALL_COST)
        if group and (dearer or (on_cpu and together > MAX_PRODUCTS)):
            yield group
            group, (tall, wide) = [], block.visible.shape
        group.append(block)
        queries, keys = tall, wide
    yield group


def _stacked(blocks: list[_Block]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's tokens, slots and visibility. Padding repeats its last token, and a slot that is then hidden."""
    queries = rounded_up(max(len(each.visible) for each in blocks), 1)
    keys = rounded_up(max(len(each.slots) for each in blocks), 32)
    asking, read = np.zeros((len(blocks), queries), dtype=np.int64), np.zeros((len(blocks), keys), dtype=np.int64)
    visible = np.zeros((len(blocks), queries, keys), dtype=bool)
    for number, (first, slots, sees) in enumerate(blocks):
        rows = np.arange(queries).clip(max=len(sees) - 1)
        asking[number], read[number] = first + rows, slots.take(np.arange(keys), mode="clip")
        visible[number, :, : len(slots)] = sees[rows]
    return asking, read, visible


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    by_token = (each[0].transpose(0, 1) for each in (query, key, value))
    return options["paged_pass"].attend(*by_token, options.get("scaling"))[None], None


AttentionInterface.register(NAME, _attention)
