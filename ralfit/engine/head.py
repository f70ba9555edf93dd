"""From final states to log-probabilities, computed only where an answer token is predicted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ralfit.engine.matrices import Matrix, projection


class Head:
    """The model's output layer, with whatever the model does to its logits afterwards (a cap, a scale)."""

    def __init__(self, model: Any) -> None:
        self.model = model
        weight = self.layer.weight
        self.matrix: Matrix | None = None  # a faster form of the layer, for passes without gradients
        # A CPU normalises a few states at a time, within its cache, but reads the layer once for many.
        self.chunk = max(16, (2**20 if weight.is_cpu else 2**26) // len(weight))
        self.chunks_at_once = 12 if weight.is_cpu else 1
        with torch.no_grad():
            loud = torch.linspace(-99, 99, weight.shape[1], dtype=weight.dtype, device=weight.device)[None]
            self._bare = torch.equal(self._through_model(loud).float().cpu(), self.layer(loud[None])[0].float().cpu())

    @property
    def layer(self) -> Any:
        return self.model.get_output_embeddings()  # asked each time, since an adapter may wrap it

    def logits(self, states: Tensor) -> Iterator[Tensor]:
        """For each `chunk` of the states, in the model's precision."""
        layer = self.layer if self._bare else self._through_model
        if self.matrix and type(layer) is nn.Linear and not torch.is_grad_enabled() and projection(layer, self.matrix):
            layer = self.matrix.times
        for many in states.split(self.chunk * self.chunks_at_once):
            yield from layer(many).to(many.device).split(self.chunk)

    def log_probs_at(self, states: Tensor, rows: np.ndarray, tokens: np.ndarray) -> Tensor:
        """The log-probability of each token after the state in its row."""
        order, layer = np.argsort(rows, kind="stable"), self.layer
        bounds = np.searchsorted(rows[order], np.arange(self.chunk, len(states), self.chunk)).tolist()
        pairs = torch.from_numpy(np.column_stack([rows % self.chunk, tokens])[order]).to(states.device)
        wanted = [tuple(each.T) for each in pairs.tensor_split(bounds)]
        plain = self._bare and type(layer) is nn.Linear and not layer.weight.requires_grad
        if plain and layer.weight.device == states.device:
            values = _LogProbs.apply(states, self, wanted, states.requires_grad and torch.is_grad_enabled())
        else:
            chunks = zip(self.logits(states), wanted, strict=True)
            values = torch.cat([logits.float().log_softmax(-1)[at] for logits, at in chunks])
        return values[torch.from_numpy(np.argsort(order)).to(states.device)]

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


class _LogProbs(torch.autograd.Function):
    """Keeps no logits: the gradient of a log-probability is its token's weights less their mean under the softmax."""

    @staticmethod
    def forward(context: Any, states: Tensor, head: Head, wanted: list[tuple[Tensor, Tensor]], trained: bool) -> Tensor:
        weight, bias = head.layer.weight, head.layer.bias
        values, waiting, means = [], [], []
        for few, rounded, (rows, tokens) in zip(states.split(head.chunk), head.logits(states), wanted, strict=True):
            # bfloat16 rounds a logit near 20 to an eighth, which makes two labels tie. These few are redone in float32.
            logits, exact = rounded.float(), torch.linalg.vecdot(weight[tokens].float(), few[rows].float())
            logits[rows, tokens] = exact if bias is None else exact + bias[tokens]
            values.append(logits.log_softmax(-1)[rows, tokens])
            if trained:
                waiting.append(logits.softmax(-1).to(weight.dtype))
                if len(waiting) == head.chunks_at_once or len(values) == len(wanted):
                    means.append(torch.cat(waiting) @ weight)
                    waiting.clear()
        if trained:
            context.head, context.wanted, context.means = head, wanted, torch.cat(means).split(head.chunk)
        return torch.cat(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        weight, all_means, parts = context.head.layer.weight, context.means, []
        by_chunk = gradient.split([len(rows) for rows, _ in context.wanted])
        for means, (rows, tokens), part in zip(all_means, context.wanted, by_chunk, strict=True):
            # A product, since the order of a scatter-add, and so its rounding, varies on a GPU.
            shares = (torch.arange(len(means), device=rows.device)[:, None] == rows) * part
            parts.append(shares @ weight[tokens].float() - shares.sum(1, keepdim=True) * means)
        return torch.cat(parts).to(weight.dtype), None, None, None


@dataclass
class Predictions:
    """The answer tokens of some trees, in order. Tokens that follow the same text share a state."""

    head: Head
    states: Tensor  # [distinct places, hidden]
    places: np.ndarray  # [tokens], into states
    targets: np.ndarray  # [tokens]
    lengths: np.ndarray  # [branches]

    def log_probs(self) -> Tensor:
        """[tokens], of the answers' own tokens."""
        return self.log_probs_of(np.arange(len(self.targets)), self.targets)

    def log_probs_of(self, positions: np.ndarray, tokens: np.ndarray) -> Tensor:
        """Of any tokens, each in the place of the answer token at its position. The two arrays broadcast."""
        rows, tokens = np.broadcast_arrays(self.places[positions], tokens)
        return self.head.log_probs_at(self.states, rows.ravel(), tokens.ravel()).view(tokens.shape)

    def distributions(self) -> Iterator[Tensor]:
        """[n, vocabulary] log-probabilities for successive chunks of the tokens."""
        for logits in self.head.logits(self.states[self._tensor(self.places)]):
            yield logits.float().log_softmax(-1)

    def sums(self, per_token: Tensor | None = None) -> Tensor:
        """[branches]: the sum over each branch of a value per token, by default its log-probability."""
        values = self.log_probs() if per_token is None else per_token
        # On the CPU: Apple's GPUs have no such kernel, and a scatter-add's order, and so its rounding, varies.
        sums = torch.segment_reduce(values.cpu(), "sum", lengths=torch.from_numpy(self.lengths), unsafe=True)
        return sums.to(values.device)

    def _tensor(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.states.device)
