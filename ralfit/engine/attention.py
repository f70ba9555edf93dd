"""Attention for packed rows in bfloat16 on a CPU, where two matrix products are faster than the fused kernel."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.weak import WeakTensorKeyDictionary
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "ralfit_cpu"
QUERIES, KEYS = 160, 32  # a tile of the mask; tiles in which nothing is visible are skipped
MAX_KEPT_SCORES = 2048**2  # a head's; past this, keeping them for the backward pass takes too much memory


class _Block(NamedTuple):
    keys: Tensor | slice
    mask: Tensor


_plans = WeakTensorKeyDictionary()  # every layer of a pass gets the same mask


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    length, width = query.shape[2], key.shape[2]
    ordinary = all(options.get(name) is None for name in ("position_bias", "softcap")) and not options.get("dropout")
    too_long = torch.is_grad_enabled() and length * width > MAX_KEPT_SCORES
    if attention_mask is None or attention_mask.dtype == torch.bool or not ordinary or too_long:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    (rows, groups), repeats = key.shape[:2], query.shape[1] // key.shape[1]
    if attention_mask not in _plans:
        _plans[attention_mask] = _blocks(attention_mask.expand(rows, -1, length, -1), groups, repeats)
    blocks, key, value = _plans[attention_mask], key.flatten(0, 1), value.flatten(0, 1)
    outputs = []
    for queries, (keys, mask) in zip(_split(query), blocks, strict=True):
        tall = queries.reshape(rows * groups, -1, query.shape[3])
        output = attend(tall, _select(key, keys), _select(value, keys), mask, options.get("scaling"))
        outputs.append(output.view(*queries.shape[:3], -1).transpose(1, 2))
    return torch.cat(outputs, 1), None


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float | None) -> Tensor:
    """[batch, tokens, size] each. Query heads that share a key head come as one taller matrix."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        return torch.baddbmm(mask, query, key.mT, alpha=scaling or query.shape[2] ** -0.5).softmax(-1).bmm(value)
    return scaled_dot_product_attention(query[None], key[None], value[None], mask[None], scale=scaling)[0]


def _split(by_query: Tensor) -> tuple[Tensor, ...]:
    length = by_query.shape[2]
    count = max(1, round(length / QUERIES))
    return by_query.split(math.ceil(length / count / KEYS) * KEYS, 2) if count > 1 else (by_query,)


def _blocks(mask: Tensor, groups: int, repeats: int) -> list[_Block]:
    blocks = []
    tiles = torch.arange(mask.shape[3]) // KEYS
    for part in _split(mask):
        visible = part.amax((0, 1, 2)) > torch.finfo(mask.dtype).min
        seen = torch.isin(tiles, tiles[visible]).nonzero()[:, 0]
        keys = slice(int(seen[0]), int(seen[-1]) + 1) if seen[-1] - seen[0] < len(seen) else seen
        # A copy, since a view would keep the mask, and so its plan, alive. A lone row's serves all its groups.
        tall = part[..., keys].repeat(1, groups if len(mask) > 1 else 1, repeats, 1)
        blocks.append(_Block(keys, tall.flatten(0, 1)))
    return blocks


def _select(values: Tensor, keys: Tensor | slice) -> Tensor:
    return values[:, keys] if isinstance(keys, slice) else values.index_select(1, keys)


AttentionInterface.register(NAME, packed_attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
