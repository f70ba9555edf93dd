"""Replays training passes as CUDA graphs: at small batch sizes a GPU step is bound by kernel launches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ralfit import process
from ralfit.engine.head import Head
from ralfit.engine.layouts import Limits

WIDTHS = (128, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 1536, 2048)  # a wider pass keeps the GPU busy by itself


class Graphs:
    """Valid for one set of trained parameters. All graphs share their memory, so only one pass a step is replayed."""

    def __init__(self, head: Head, trained: Sequence[Tensor]) -> None:
        self.head, self.trained = head, trained
        self._graphs: dict[int, _Graph] = {}
        self._armed = False

    @contextmanager
    def step(self, limits: Limits) -> Iterator[None]:
        """The step's first pass is replayed. It is laid out in one row, so that few shapes occur."""
        before = limits.row_tokens, limits.stems
        self._armed, limits.row_tokens, limits.stems = True, 2 * WIDTHS[-1], False
        try:
            yield
        finally:
            self._armed, (limits.row_tokens, limits.stems) = False, before

    def final_states(self, inputs: Mapping[str, Any]) -> Tensor | None:
        """None where the pass is not replayed."""
        armed, self._armed = self._armed, False
        if not armed:
            return None
        mask, (rows, width) = inputs["attention_mask"], inputs["input_ids"].shape
        if mask.dim() != 4 or rows > 1 or width > WIDTHS[-1]:
            return None
        extra = next(each for each in WIDTHS if each >= width) - width
        mask = pad(mask, (0, extra, 0, extra), value=torch.finfo(mask.dtype).min)
        mask.diagonal(dim1=2, dim2=3).zero_()
        tokens, positions = (pad(inputs[name], (0, extra)) for name in ("input_ids", "position_ids"))
        return self.replay(tokens, positions, mask)[:, :width]

    def replay(self, *inputs: Tensor) -> Tensor:
        if (width := inputs[0].shape[1]) not in self._graphs:
            self._graphs[width] = _Graph(self.body, inputs, self.trained, *self._place, warm=bool(self._graphs))
        graph = self._graphs[width]
        for static, new in zip(graph.inputs, inputs, strict=True):
            static.copy_(new)
        return _Replay.apply(graph, *self.trained)

    def body(self, tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """The model up to its output layer."""
        with self.head.skipped() as final:
            self.head.model(input_ids=tokens, position_ids=positions, attention_mask=mask, use_cache=False)
        return final[0]

    @cached_property
    def _place(self) -> tuple[Any, Any]:
        return torch.cuda.Stream(), torch.cuda.graph_pool_handle()


class _Graph:
    """`make_graphed_callables` takes a new stream for each graph, and graphs share memory only on one stream."""

    def __init__(
        self,
        body: Callable[..., Tensor],
        inputs: Sequence[Tensor],
        trained: Sequence[Tensor],
        stream: Any,
        pool: Any,
        warm: bool,
    ) -> None:
        self.inputs = inputs
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), process.without_cycle_collection():  # freeing a graph would end a capture
            if not warm:  # the libraries set a new stream up on its first use
                torch.autograd.grad(body(*inputs).sum(), trained, allow_unused=True)
                torch.cuda.empty_cache()
            with _captured(pool) as self.forward:
                states = body(*inputs)
            self.gradient = torch.empty_like(states)
            with _captured(pool) as self.backward:
                found = torch.autograd.grad(states, trained, self.gradient, allow_unused=True)
                self.gradients = [each if each is None else each.contiguous() for each in found]
        self.states = states.detach()
        torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def _captured(pool: Any) -> Iterator[Any]:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool, capture_error_mode="thread_local")
    try:
        yield graph
    finally:
        graph.capture_end()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, graph: _Graph, *_: Tensor) -> Tensor:
        context.graph = graph
        graph.forward.replay()
        return graph.states.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        context.graph.gradient.copy_(gradient)
        context.graph.backward.replay()
        return None, *(each if each is None else each.detach() for each in context.graph.gradients)
