"""A Llama-style layer in half as many operations, with its backward pass written out.

A CPU spends much of its time on the operations between the matrix products, and a GPU on launching them. Attention
itself is the model's own. A layer with a hook or an unusual adapter in it runs as transformers wrote it.
"""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, silu

from ralfit import process
from ralfit.engine.layouts import cache_argument
from ralfit.engine.matrices import Matrix, Projection, projection

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
MAX_REORDERED = 2**30  # bytes; in a larger model a copy would cost more memory than its speed is worth

Gradients = tuple[Tensor | None, ...]
Turn = tuple[Tensor, Tensor]  # RoPE's cosines, and its sines with the first half negated


def can_fuse(model: Any, dtype: torch.dtype, device: str = "cpu") -> bool:
    """For a model that is all on one such device. Needs no weights."""
    known = model.config.model_type in FAMILIES and type(model).__module__.startswith("transformers.")
    plain = all(type(each) is nn.Linear for each in model.modules() if isinstance(each, nn.Linear))  # not quantised
    return known and plain and model.config.hidden_act == "silu" and dtype != torch.float16 and device != "mps"


def reordered_bytes(model: Any, dtype: torch.dtype, free: float) -> int:
    """Of a copy of the matrices, or 0 where it would not pay or would leave too little free."""
    size = sum(each.weight.numel() for each in model.modules() if type(each) is nn.Linear) * dtype.itemsize
    pays = dtype == torch.bfloat16 and process.computes_bfloat16("cpu") and size <= min(MAX_REORDERED, free / 4)
    return size if pays and can_fuse(model, dtype) else 0


def fuse_layers(model: Any, reordered: bool) -> None:
    for layer in model.get_decoder().layers:
        layer.forward = _Layer(layer, reordered)


class _Layer:
    def __init__(self, layer: Any, reordered: bool) -> None:
        self.layer, self.stock, self.attention = layer, layer.forward, layer.self_attn
        self.places = [(layer.self_attn, f"{name}_proj") for name in "qkvo"]
        self.places += [(layer.mlp, f"{name}_proj") for name in ("gate", "up", "down")]
        linears = [getattr(*place) for place in self.places]
        self.matrices = [Matrix(each.weight, each.bias, reordered) for each in linears]
        self.others = {name: each for name, each in layer.named_modules() if name and each not in linears}
        self.norm, self.second_norm = _Norm(layer.input_layernorm), _Norm(layer.post_attention_layernorm)
        self.head_norms = [_Norm(each) for name, each in self.attention.named_children() if name.endswith("_norm")]
        self.size = self.attention.head_dim
        self.signs = linears[0].weight.new_tensor([-1, 1]).repeat_interleave(self.size // 2)

    def __call__(self, hidden: Tensor, **options: Any) -> Tensor:
        attention, attend = self.attention, process.attention_of(self.attention.config)
        found = [projection(getattr(*place), each) for place, each in zip(self.places, self.matrices, strict=True)]
        usable = [each for each in found if each]
        if len(usable) < len(found) or attend is None or attention.training or not self._is_as_built():
            return self.stock(hidden, **options)
        before, after = usable[:3], usable[3:]
        cos, sin = options.pop("position_embeddings")
        turn = cos[:, :, None], (sin * self.signs)[:, :, None]
        query, key, value = _BeforeAttention.apply(self, before, turn, hidden, *_trained(before))
        if (cache := options.pop(cache_argument(self.layer.__class__), None)) is not None:
            key, value = cache.update(key, value, attention.layer_idx)
        mask = options.pop("attention_mask")
        attended, _ = attend(attention, query, key, value, mask, scaling=attention.scaling, **options)
        return _AfterAttention.apply(self.second_norm, after, hidden, attended, *_trained(after))

    def _is_as_built(self) -> bool:
        """An adapter can also put a trained copy in the place of a norm, or of a whole block."""
        same = all(attrgetter(name)(self.layer) is each for name, each in self.others.items())
        return same and not any(map(process.has_hooks, self.others.values()))


def _trained(projections: list[Projection]) -> list[Tensor]:
    return [factor for each in projections for factor in each.trained]


def _gradients(projections: list[Projection]) -> list[Tensor]:
    return [gradient for each in projections for gradient in each.gradients]


class _Norm:
    """RMSNorm over the rows of a matrix."""

    def __init__(self, module: Any) -> None:
        self.weight, self.epsilon = module.weight, module.variance_epsilon

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Also returns a number for each row, which `backward` needs."""
        if rows.is_cuda:
            return process.rms_norm(rows, self.weight, self.epsilon)
        squares = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32).square_().div_(rows.shape[1])
        # With the rows as its channels, batch_norm scales each by a float32 factor in one pass.
        scaled = batch_norm(rows[None], torch.zeros_like(squares), squares, eps=self.epsilon)[0]
        return scaled.mul_(self.weight), squares

    def backward(self, rows: Tensor, squares: Tensor, gradient: Tensor, plus: Tensor | None = None) -> Tensor:
        if rows.is_cuda:
            result = process.rms_norm_gradient(gradient, rows, squares, self.weight)
            return result if plus is None else result.add_(plus)
        squares, gradient = squares[:, None] + self.epsilon, gradient * self.weight
        along = (gradient * rows).sum(1, keepdim=True).div_(squares)
        factors = gradient.addcmul_(rows, along, value=-1 / rows.shape[1]), squares.rsqrt_().to(rows.dtype)
        return torch.mul(*factors) if plus is None else plus.addcmul(*factors)


def _rotated(heads: Tensor, cos: Tensor, signed_sin: Tensor, direction: int) -> Tensor:
    """RoPE. Its gradient is the same turn in the other direction."""
    return (heads * cos).addcmul_(heads.roll(heads.shape[3] // 2, 3), signed_sin, value=direction)


class _BeforeAttention(torch.autograd.Function):
    """From [rows, tokens, hidden] to queries, keys and values of [rows, heads, tokens, size]."""

    @staticmethod
    def forward(
        context: Any, layer: _Layer, projections: list[Projection], turn: Turn, hidden: Tensor, *_: Tensor
    ) -> tuple[Tensor, ...]:
        rows, shape = hidden.flatten(0, 1), (*hidden.shape[:2], -1, layer.size)
        normed, squares = layer.norm.forward(rows)
        parts, kept = [each.forward(normed) for each in projections], []
        for number, norm in enumerate(layer.head_norms):
            heads = parts[number].view(-1, layer.size)
            parts[number], their_squares = norm.forward(heads)
            kept += [heads, their_squares]
        context.save_for_backward(rows, squares, normed, *kept)
        context.parts = layer, projections, turn
        query, key, value = (each.view(shape) for each in parts)
        return tuple(each.transpose(1, 2) for each in (_rotated(query, *turn, 1), _rotated(key, *turn, 1), value))

    @staticmethod
    def backward(context: Any, *by_head: Tensor) -> Gradients:
        (layer, projections, (cos, sin)), (rows, squares, normed, *kept) = context.parts, context.saved_tensors
        query, key, value = (each.transpose(1, 2).contiguous() for each in by_head)
        parts = [_rotated(query, cos, sin, -1), _rotated(key, cos, sin, -1), value]
        for number, norm in enumerate(layer.head_norms):
            heads, their_squares = kept[2 * number : 2 * number + 2]
            parts[number] = norm.backward(heads, their_squares, parts[number].view(-1, layer.size))
        total = None
        for each, part in zip(projections, parts, strict=True):
            total = each.backward(normed, part.view(len(rows), -1), total)
        hidden = layer.norm.backward(rows, squares, total).view(*value.shape[:2], -1)
        return None, None, None, hidden, *_gradients(projections)


class _AfterAttention(torch.autograd.Function):
    """The output projection and the FFN, each added to the residual stream."""

    @staticmethod
    def forward(
        context: Any, norm: _Norm, projections: list[Projection], hidden: Tensor, attended: Tensor, *_: Tensor
    ) -> Tensor:
        output, gate, up, down = projections
        context.parts = norm, projections, attended.shape
        attended = attended.reshape(-1, attended.shape[2] * attended.shape[3])
        middle = output.forward(attended, hidden.flatten(0, 1))
        normed, squares = norm.forward(middle)
        gates, ups = gate.forward(normed), up.forward(normed)
        opened = silu(gates)
        context.save_for_backward(attended, middle, squares, normed, gates, ups, opened)
        return down.forward(opened * ups, middle).view(hidden.shape)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Gradients:
        norm, (output, gate, up, down), shape = context.parts
        attended, middle, squares, normed, gates, ups, opened = context.saved_tensors
        rows = gradient.flatten(0, 1)
        inner = down.backward(opened * ups, rows)
        total = up.backward(normed, inner * opened)
        total = gate.backward(normed, torch.ops.aten.silu_backward(inner.mul_(ups), gates), total)
        rows = norm.backward(middle, squares, total, rows)
        by_head = output.backward(attended, rows).view(shape)
        return None, None, rows.view(gradient.shape), by_head, *_gradients([output, gate, up, down])
