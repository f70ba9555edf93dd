"""From final states to log-probabilities, computed only where an answer token is predicted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Head:
    """The model's output layer, with whatever the model does to its logits afterwards (a cap, a scale)."""

    def __init__(self, model: Any) -> None:
        self.model = model
        weight = self.layer.weight
        # A CPU normalises a few states at a time, within its cache, but reads the layer once for many.
        self.chunk = max(16, (2**20 if weight.is_cpu else 2**26) // len(weight))
        self._chunks_at_once = 12 if weight.is_cpu else 1
        with torch.no_grad():
            loud = torch.linspace(-99, 99, weight.shape[1], dtype=weight.dtype, device=weight.device)[None]
            self._bare = torch.equal(self._through_model(loud).float().cpu(), self.layer(loud[None])[0].float().cpu())

    @property
    def layer(self) -> Any:
        return self.model.get_output_embeddings()  # asked each time, since an adapter may wrap it

    def log_probs(self, states: Tensor) -> Tensor:
        """[n, hidden] -> [n, vocabulary] in float32."""
        return self._logits(states).float().log_softmax(-1)

    def chunks(self, states: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each `chunk` of the states, with its logits in float32."""
        for many in states.split(self.chunk * self._chunks_at_once):
            for few, logits in zip(many.split(self.chunk), self._logits(many).split(self.chunk), strict=True):
                yield few, logits.float()

    def log_probs_at(self, states: Tensor, logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """[m, k] log-probabilities of [m, k] tokens after the [m, 1] rows of a chunk."""
        layer = self.layer
        if self._bare and type(layer) is nn.Linear and states.dtype != torch.float32:
            # bfloat16 rounds a logit near 20 to an eighth, which makes two labels tie. These few are redone in float32.
            with torch.no_grad():
                there = tokens.to(layer.weight.device)
                exact = (layer.weight[there].to(states.device).float() * states[rows].float()).sum(-1)
                logits[rows, tokens] = exact if layer.bias is None else exact + layer.bias[there].to(states.device)
        return logits.log_softmax(-1)[rows, tokens]

    def _logits(self, states: Tensor) -> Tensor:
        return (self.layer(states) if self._bare else self._through_model(states)).to(states.device)

    @contextmanager
    def skipped(self) -> Iterator[list[Tensor]]:
        """Hand the layer no positions, and yield a list that receives the states it would have had."""
        final: list[Tensor] = []

        def skip(_: Any, inputs: tuple[Tensor]) -> tuple[Tensor]:
            final.append(inputs[0])
            return (inputs[0][:, :0],)

        with self.layer.register_forward_pre_hook(skip):
            yield final

    def _through_model(self, states: Tensor) -> Tensor:
        """A one-token pass whose final state is swapped for ours, so no architecture needs to be known by name."""
        token = torch.zeros((1, 1), dtype=torch.long, device=self.model.get_input_embeddings().weight.device)
        decoder = {"decoder_input_ids": token} if self.model.config.is_encoder_decoder else {}
        with self.layer.register_forward_pre_hook(lambda *_: (states[None],)):
            return self.model(input_ids=token, use_cache=False, **decoder).logits[0]


@dataclass
class Predictions:
    """The answer tokens of some trees, in order. Tokens that follow the same text share a state."""

    head: Head
    states: Tensor  # [distinct places, hidden]
    places: np.ndarray  # [tokens], into states
    targets: np.ndarray  # [tokens]
    lengths: np.ndarray  # [branches]

    def log_probs(self, targets: np.ndarray | None = None) -> Tensor:
        """[tokens] for the answers' own tokens, or [tokens, k] for k chosen tokens in the place of each."""
        wanted = self.targets[:, None] if targets is None else targets
        order = np.argsort(self.places, kind="stable")
        bounds = np.searchsorted(self.places[order], np.arange(0, len(self.states) + self.head.chunk, self.head.chunk))
        rows, columns = self._tensor(self.places[order, None] % self.head.chunk), self._tensor(wanted[order])
        parts = [
            self.head.log_probs_at(*chunk, rows[start:stop], columns[start:stop])
            for chunk, start, stop in zip(self.head.chunks(self.states), bounds, bounds[1:], strict=False)
        ]
        values = torch.cat(parts)[self._tensor(np.argsort(order))]
        return values[:, 0] if targets is None else values

    def distributions(self) -> Iterator[Tensor]:
        """[n, vocabulary] log-probabilities for successive chunks of the tokens."""
        for _, logits in self.head.chunks(self.states[self._tensor(self.places)]):
            yield logits.log_softmax(-1)

    def sums(self, per_token: Tensor | None = None) -> Tensor:
        """[branches]: the sum over each branch of a value per token, by default its log-probability."""
        values = self.log_probs() if per_token is None else per_token
        # On the CPU: Apple's GPUs have no such kernel, and a scatter-add's order, and so its rounding, varies.
        sums = torch.segment_reduce(values.cpu(), "sum", lengths=torch.from_numpy(self.lengths), unsafe=True)
        return sums.to(values.device)

    def _tensor(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.states.device)
