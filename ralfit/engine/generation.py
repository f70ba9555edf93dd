"""Greedy and sampled continuations. A prompt's answers are one sequence for as long as their tokens agree."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ralfit.engine.core import NOT_FINITE, Engine
from ralfit.engine.packing import Tokens
from ralfit.engine.padded import PaddedStream
from ralfit.engine.paging import PagedStream, Step
from ralfit.engine.sampling import Sampling, draw
from ralfit.errors import InputError, RalfitError
from ralfit.progress import progress

CACHED_BATCHES = 8  # the cache holds this many times the tokens of one pass
GREEDY = Sampling()

Prompts = tuple[Tokens, ...]  # one prompt, as each view has it


class View(NamedTuple):
    """One reading of every prompt. Contrastive decoding has two: other prompts, or the model under another edit."""

    prompts: Sequence[Tokens]
    around: Callable[[], AbstractContextManager[Any]] = nullcontext


class Continuation(NamedTuple):
    tokens: Tokens  # with the one that stopped it
    log_prob: float  # summed over them, at temperature 1
    finished: bool  # False if max_tokens cut it short


class _Sequence(NamedTuple):
    step: Step
    log_prob: float
    writers: dict[int, np.random.Generator | None]  # the answers that these tokens begin; 0 is the greedy one


def generate(
    engine: Engine,
    views: Sequence[View],
    max_tokens: int,
    stops: Callable[[int], bool],
    combine: Callable[..., Tensor] | None = None,
) -> list[Tokens]:
    """Each prompt's greedy continuation, with the token that stopped it."""
    return [greedy.tokens for (greedy,) in write(engine, views, max_tokens, stops, combine)]


@torch.no_grad()
def write(
    engine: Engine,
    views: Sequence[View],
    max_tokens: int,
    stops: Callable[[int], bool],
    combine: Callable[..., Tensor] | None = None,
    sampling: Sampling = GREEDY,
) -> list[list[Continuation]]:
    """Each prompt's greedy continuation, and then its samples. `combine` merges the views' log-probabilities."""
    asked: list[Prompts] = list(zip(*(view.prompts for view in views), strict=True))
    lengths = {prompts: max(map(len, prompts)) for prompts in asked}
    if (longest := max(lengths.values(), default=0)) + max_tokens > engine.limits.context:
        raise InputError(f"a prompt of {longest} tokens leaves the model no room for {max_tokens} more")
    paged = {each for each in lengths if engine.limits.pages and lengths[each] + max_tokens <= engine.limits.window}
    decoder = _Decoder(engine, views, max_tokens, stops, combine, sampling)
    results: dict[Prompts, list[Continuation]] = {}

    def finish(kind: type[PagedStream | PaddedStream], queue: list[Prompts]) -> None:
        for prompts, continuations in decoder.run(kind, [each for each in queue if each not in results]):
            results[prompts] = continuations
            progress(len(results), len(lengths))

    engine.within_memory(finish, PagedStream, sorted(paged))
    by_length = sorted(lengths, key=lengths.__getitem__)
    engine.within_memory(finish, PaddedStream, [each for each in by_length if each not in paged])
    return [results[prompts] for prompts in asked]


@dataclass
class _Decoder:
    engine: Engine
    views: Sequence[View]
    max_tokens: int
    stops: Callable[[int], bool]
    combine: Callable[..., Tensor] | None
    sampling: Sampling

    def run(
        self, kind: type[PagedStream | PaddedStream], queue: list[Prompts]
    ) -> Iterator[tuple[Prompts, list[Continuation]]]:
        """Yields each prompt's answers when its last one ends. Prompts start as soon as the cache has room."""
        if not queue:
            return
        answers = 1 + self.sampling.samples
        needs = [max(map(len, prompts)) + answers * self.max_tokens for prompts in queue]
        slots = min(answers * sum(needs), max(CACHED_BATCHES * self.engine.limits.budget, 2 * max(needs)))
        streams = [kind(self.engine, prompts, slots) for prompts in zip(*queue, strict=True)]
        waiting, active = deque(range(len(queue))), list[_Sequence]()
        ended: dict[int, dict[int, Continuation]] = defaultdict(dict)
        while waiting or active:
            promised = sum(len(each.writers) * (self.max_tokens - len(each.step.tokens)) for each in active)
            room = min(stream.room([each.step for each in active]) for stream in streams) - promised
            writing = sum(len(each.writers) for each in active)
            while waiting:
                writing += answers
                room -= max(stream.cost(waiting[0], answers) for stream in streams) + answers * self.max_tokens
                if active and (room < 0 or writing > self.engine.limits.budget):
                    break
                writers = [None, *self.sampling.generators(queue[waiting[0]][-1])]
                active.append(_Sequence(Step(waiting.popleft()), 0.0, dict(enumerate(writers))))
            extended, active = self._extended(active, streams), []
            for sequence in extended:
                prompt, _, tokens = sequence.step
                finished = self.stops(tokens[-1])
                if not finished and len(tokens) < self.max_tokens:
                    active.append(sequence)
                    continue
                ended[prompt] |= dict.fromkeys(sequence.writers, Continuation(tokens, sequence.log_prob, finished))
                if len(ended[prompt]) == answers:
                    yield queue[prompt], [each for _, each in sorted(ended.pop(prompt).items())]

    def _extended(self, active: list[_Sequence], streams: Sequence[PagedStream | PaddedStream]) -> list[_Sequence]:
        """Each sequence with one more token, or several sequences where its writers choose differently."""
        head, by_view = self.engine.head, []
        for view, stream in zip(self.views, streams, strict=True):
            with view.around():
                by_view.append(list(head.logits(stream.states([each.step for each in active]))))
        return [each for start in range(0, len(active), head.chunk) for each in self._forked(active, by_view, start)]

    def _forked(self, active: list[_Sequence], by_view: list[list[Tensor]], start: int) -> list[_Sequence]:
        """For one chunk of the sequences, whose distributions fit in a processor's cache."""
        size = self.engine.head.chunk
        distributions = [chunks[start // size].float().log_softmax(-1) for chunks in by_view]
        log_probs, active = self.combine(*distributions) if self.combine else distributions[0], active[start:][:size]
        forks = self._choices(active, log_probs)
        rows, tokens = torch.tensor(list(forks), device=log_probs.device).T
        extended = []
        for ((row, token), writers), value in zip(forks.items(), log_probs[rows, tokens].tolist(), strict=True):
            (prompt, _, written), log_prob, _ = active[row]
            extended.append(_Sequence(Step(prompt, start + row, (*written, token)), log_prob + value, writers))
        return extended

    def _choices(
        self, active: list[_Sequence], log_probs: Tensor
    ) -> dict[tuple[int, int], dict[int, np.random.Generator | None]]:
        """For each row and next token, the writers that chose it."""
        if log_probs.amax(-1).isnan().any():
            raise RalfitError(NOT_FINITE)
        # NumPy's search is seven times as fast as PyTorch's on a CPU.
        greedy = (log_probs.numpy() if log_probs.is_cpu else log_probs).argmax(-1).tolist()
        drawing = [(row, each) for row, sequence in enumerate(active) for each in sequence.writers.values() if each]
        drawn = iter(draw(log_probs / self.sampling.temperature, *zip(*drawing, strict=True)) if drawing else ())
        forks: dict[tuple[int, int], dict[int, np.random.Generator | None]] = defaultdict(dict)
        for row, sequence in enumerate(active):
            for number, generator in sequence.writers.items():
                forks[row, next(drawn) if generator else greedy[row]][number] = generator
        return forks
