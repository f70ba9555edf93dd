"""Given token trees, returns their answers' log-probabilities or a module's activations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ralfit import process
from ralfit.engine.graphs import Graphs
from ralfit.engine.head import Head, Predictions
from ralfit.engine.layouts import Limits, causal_passes, encoder_passes, seq2seq_passes
from ralfit.engine.packing import Span, Tree
from ralfit.engine.pressure import Pressure, is_out_of_memory, release_memory
from ralfit.errors import InputError, RalfitError
from ralfit.progress import notice, progress

NOT_FINITE = "the model gave a non-finite score: its weights or its adapter are damaged, or it overflows float16"
MIN_BUDGET = 16
WINDOW_BATCHES = 16  # trees are packed this many batches at a time, so memory does not grow with the data


class Tap(NamedTuple):
    """A place to read: the input or the output of the module with this name."""

    module: str
    side: str = "output"


@dataclass
class Engine:
    model: Any
    limits: Limits

    def __post_init__(self) -> None:
        self.seq2seq = bool(self.model.config.is_encoder_decoder)
        self.device: torch.device = self.model.get_input_embeddings().weight.device
        self.width: int = self.model.get_input_embeddings().weight.shape[1]
        self.modules: dict[str, nn.Module] = dict(self.model.named_modules())  # as loaded: adapters rename them
        self.head = Head(self.model)
        self.graphs: Graphs | None = None  # set by the trainer
        self._depth: Tensor | None = None
        self._pressures = {training: Pressure() for training in (False, True)}

    def predict(self, trees: Sequence[Tree]) -> Predictions:
        """The final state before each answer token, with gradients where they are enabled."""
        spans = _before_tokens(trees)
        states, nodes = self._collect(spans, {"final": None}, self._passes(spans))
        targets = [token for tree in trees for branch in tree.branches for token in branch]
        lengths = [len(branch) for tree in trees for branch in tree.branches]
        return Predictions(self.head, states["final"], nodes, np.array(targets), np.array(lengths))

    def before_tokens(self, trees: Sequence[Tree], taps: Sequence[Tap]) -> list[Tensor]:
        """For each tap, its [tokens, size] float32 values at the places from which each answer token is predicted."""

        def read(window: list[Tree]) -> list[Tensor]:
            spans, sites = _before_tokens(window), {tap: (self.modules[tap.module], tap.side) for tap in taps}
            states, nodes = self._collect(spans, sites, self._passes(spans))
            return [states[tap][nodes].cpu() for tap in taps]

        windows = [values for _, values in self.windows(trees, read)]
        return [torch.cat(parts).float() for parts in zip(*windows, strict=True)]

    def score(self, trees: Sequence[Tree]) -> list[np.ndarray]:
        """Per tree, the summed log-probability of each branch."""
        return self.per_tree(trees, lambda window: self.predict(window).sums())

    def per_tree(self, trees: Sequence[Tree], per_branch: Callable[[list[Tree]], Tensor]) -> list[np.ndarray]:
        """Run `per_branch` over bounded windows of the trees, and hand its values back by tree."""
        order = sorted(range(len(trees)), key=lambda index: trees[index].prefix)  # neighbours share the most
        results: dict[int, np.ndarray] = {}
        for window, values in self.windows([trees[index] for index in order], per_branch):
            if not values.isfinite().all():
                raise RalfitError(NOT_FINITE)
            for part in values.cpu().split([len(tree.branches) for tree in window]):
                results[order[len(results)]] = part.double().numpy()
        return [results[index] for index in range(len(trees))]

    def activations(
        self, trees: Sequence[Tree], taps: Sequence[Tap], every_token: bool = False
    ) -> Iterator[dict[Tap, Tensor]]:
        """Window by window, each tap's [n, size] float32 values at each branch's last token, or at all its tokens."""

        def read(window: list[Tree]) -> dict[Tap, Tensor]:
            spans = [
                Span(tree.prefix + branch, len(tree.prefix), len(tree.prefix) + (0 if every_token else len(branch) - 1))
                for tree in window
                for branch in tree.branches
            ]
            # An encoder never sees the answer, so it gets a pass of its own over the prompt and the answer.
            in_encoder = set(self.model.get_encoder().modules()) if self.seq2seq else set()
            values: dict[Tap, Tensor] = {}
            for encoder in (False, True):
                sites = {tap: (self.modules[tap.module], tap.side) for tap in taps}
                sites = {tap: site for tap, site in sites.items() if (site[0] in in_encoder) == encoder}
                if sites:
                    passes = encoder_passes(self.model, spans, self.limits) if encoder else self._passes(spans)
                    states, nodes = self._collect(spans, sites, passes)
                    values |= {tap: states.pop(tap).cpu()[nodes].float() for tap in sites}
            return values

        for _, values in self.windows(trees, read, WINDOW_BATCHES // 4):
            yield values

    def windows[T](
        self, trees: Sequence[Tree], work: Callable[[list[Tree]], T], batches: int = WINDOW_BATCHES
    ) -> Iterator[tuple[list[Tree], T]]:
        """Run `work` without gradients on consecutive slices of the trees, and report progress."""

        def next_window(start: int) -> tuple[list[Tree], T]:
            end, size = start, 0
            while end < len(trees) and size < batches * self.limits.budget:
                size += sum(map(len, trees[end].branches)) + min(len(trees[end].prefix), 32)
                end += 1
            window = list(trees[start:end])
            return window, work(window)

        done = 0
        while done < len(trees):
            with torch.no_grad():
                window, result = self.within_memory(next_window, done)
            done += len(window)
            progress(done, len(trees))
            yield window, result

    def within_memory[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work`, halving the packing budget and the output layer's chunk for as long as memory runs out."""
        pressure, failures = self._pressures[torch.is_grad_enabled()], 0
        while True:
            with self._shrunk(pressure.halvings):
                try:
                    result = work(*arguments)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    failures += 1  # earlier work may have shrunk the passes, and this work is still owed a second try
                    hopeless = failures > 1 and self.limits.budget <= MIN_BUDGET and self.head.chunk == 1
                else:
                    pressure.succeeded()
                    return result
            # Out here the error is gone, and with it the frames that held the failed pass's tensors.
            self.graphs = None
            release_memory()
            if hopeless:
                raise RalfitError(
                    "out of memory with one sequence a pass; lower data.max_tokens or set model.quantize=4bit"
                )
            if not pressure.halvings:
                notice("Out of memory: the work is tried again in smaller passes.")
            pressure.failed()

    @contextmanager
    def _shrunk(self, halvings: int) -> Iterator[None]:
        limits, head = self.limits, self.head
        before = limits.budget, limits.memory_is_short, head.chunk
        planned = limits.training_budget if torch.is_grad_enabled() else None
        limits.budget = max(MIN_BUDGET, (planned or limits.budget) >> halvings)
        limits.memory_is_short, head.chunk = bool(planned or halvings), max(1, head.chunk >> halvings)
        try:
            yield
        finally:
            limits.budget, limits.memory_is_short, head.chunk = before

    def depth(self, activations: Tensor) -> Tensor:
        """For a hook, during a pass: [rows, width], negative in the prompt, 0 at its last token, 1 at the next."""
        if self._depth is not None:
            return self._depth.to(activations.device)
        rows, width = activations.shape[:2]
        return torch.arange(1 - width, 1, device=activations.device).expand(rows, width)

    def run(self, module: Callable[..., Any], inputs: Mapping[str, Any], depth: Tensor) -> Any:
        """One pass that stops short of the vocabulary. Returns the final states, or an encoder's output."""
        if self.graphs and (replayed := self.graphs.final_states(inputs)) is not None:
            return replayed
        process.return_stale_memory()
        self._depth = depth
        try:
            with self.head.skipped() as final:
                output = module(**inputs)
        finally:
            self._depth = None
        return final[0] if final else output

    def _passes(self, spans: list[Span]) -> Iterator[Any]:
        longest = max(len(span.tokens) for span in spans)
        if longest > self.limits.context:
            raise InputError(f"a sequence has {longest} tokens, and the model reads at most {self.limits.context}")
        return (seq2seq_passes if self.seq2seq else causal_passes)(self.model, spans, self.limits, self.run)

    def _collect[T](
        self, spans: list[Span], sites: Mapping[T, tuple[nn.Module, str] | None], passes: Iterator[Any]
    ) -> tuple[dict[T, Tensor], np.ndarray]:
        """Each site's values at the distinct places read, and for every output in span order, its place.

        A site is a module and its side, or None for the final states.
        """
        parts: dict[T, list[Tensor]] = {name: [] for name in sites}
        places: list[Any] = [None] * len(spans)
        seen = 0
        for module, inputs, batch in passes:
            distinct = np.unique(np.concatenate(list(batch.reads.values())))
            for index, nodes in batch.reads.items():
                places[index] = seen + np.searchsorted(distinct, nodes)
            seen += len(distinct)
            picked = torch.from_numpy(distinct).to(self.device)
            with ExitStack() as hooks:
                for name, site in sites.items():
                    if site:
                        hooks.enter_context(_gather(*site, picked, parts[name]))
                final = self.run(module, inputs, torch.from_numpy(batch.depth))
            for name, site in sites.items():
                if site is None:
                    parts[name].append(_pick(final, picked))
        return {name: torch.cat(values) for name, values in parts.items()}, np.concatenate(places)


def _before_tokens(trees: Sequence[Tree]) -> list[Span]:
    return [
        Span(tree.prefix + branch[:-1], len(tree.prefix), len(tree.prefix) - 1)
        for tree in trees
        for branch in tree.branches
    ]


def _pick(values: Tensor, picked: Tensor) -> Tensor:
    return values.flatten(0, -2).index_select(0, picked.to(values.device))


def _gather(module: nn.Module, side: str, picked: Tensor, into: list[Tensor]) -> Any:
    if side == "input":
        return module.register_forward_pre_hook(lambda _, inputs: into.append(_pick(inputs[0], picked)))
    return module.register_forward_hook(lambda _, inputs, output: into.append(_pick(output, picked)))
