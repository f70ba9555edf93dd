"""Generation on a paged cache: every token has one slot, and a sequence is the list of its tokens' slots.

A passage is computed once for all its questions, no sequence is padded, and a finished sequence frees its slots.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ralfit import process
from ralfit.engine.core import Engine
from ralfit.engine.layouts import on_device
from ralfit.engine.packing import Tokens, rounded_up, shared_length
from ralfit.engine.paged_attention import NAME, PagedPass, Segment

SEGMENT = 128  # of a long prompt's tokens attend together; in a longer run more of the scores are masked


class Step(NamedTuple):
    """One sequence in a step: a prompt that starts, or a row of the previous step with one more token."""

    prompt: int
    parent: int | None = None
    tokens: Tokens = ()  # all that is written so far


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
                segments.append(Segment(fresh[start : start + size], path[:end], len(self.prompts[prompt])))
        self.paths = paths
        last_slots = np.array([path[-1] for path in paths])
        return torch.cat([self._run(batch, last_slots) for batch in _batches(segments, self.engine.limits.budget)])

    def _free(self, steps: Sequence[Step]) -> np.ndarray:
        free = np.ones(self.slots, dtype=bool)
        for path in (self.newest_prompt, *(self.paths[step.parent] for step in steps if step.parent is not None)):
            free[path] = False
        return np.flatnonzero(free)

    def _run(self, segments: list[Segment], last_slots: np.ndarray) -> Tensor:
        model = self.engine.model
        positions = [np.arange(len(each.path) - len(each.tokens), len(each.path)) for each in segments]
        depth = np.concatenate([at - each.prompt_length + 1 for each, at in zip(segments, positions, strict=True)])
        slots = np.concatenate([each.path[-len(each.tokens) :] for each in segments])
        width = rounded_up(len(slots), 1)
        tokens, at, depth = (
            np.pad(each, (0, width - len(slots)))[None]
            for each in (np.concatenate([each.tokens for each in segments]), np.concatenate(positions), depth)
        )
        inputs = {
            "input_ids": on_device(model, tokens),
            "position_ids": on_device(model, at),
            "use_cache": False,
            "paged_pass": PagedPass(self.layers, self.slots, segments, slots),
        }
        with process.attending_with(model, NAME):
            final = self.engine.run(model, inputs, torch.from_numpy(depth))[0]
        return final[torch.from_numpy(np.flatnonzero(np.isin(slots, last_slots))).to(final.device)]


def _batches(segments: list[Segment], budget: int) -> Iterator[list[Segment]]:
    batch, size = list[Segment](), 0
    for segment in segments:
        if size + len(segment.tokens) > budget:
            yield batch
            batch, size = [], 0
        batch.append(segment)
        size += len(segment.tokens)
    yield batch
