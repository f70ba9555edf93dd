"""Attention for packed rows in bfloat16 on a CPU, where two matrix products are faster than the fused kernel."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "ralfit_cpu"
QUERIES, KEYS = 256, 32  # a tile of the mask; tiles in which nothing is visible are skipped
MAX_KEPT_SCORES = 2048**2  # a head's; past this, keeping them for the backward pass takes too much memory


class _Block(NamedTuple):
    keys: Tensor | slice
    mask: Tensor


_plans = WeakTensorKeyDictionary()  # every layer of a pass gets the same mask


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    rows, heads, length, size = query.shape
    groups, width = key.shape[1:3]
    ordinary = all(options.get(name) is None for name in ("position_bias", "softcap")) and not options.get("dropout")
    too_long = torch.is_grad_enabled() and length * width > MAX_KEPT_SCORES
    if attention_mask is None or attention_mask.dtype == torch.bool or not ordinary or too_long:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    if attention_mask not in _plans:
        _plans[attention_mask] = _blocks(attention_mask.expand(-1, -1, length, -1))
    query = query * (options.get("scaling") or size**-0.5)
    outputs = []
    for queries, (keys, mask) in zip(_split(query), _plans[attention_mask], strict=True):
        count = queries.shape[2]
        # Query heads that share a key head become one taller matrix, so keys are never repeated.
        scores = (queries.reshape(rows, groups, -1, size) @ _select(key, keys).mT).view(rows, heads, count, -1) + mask
        output = scores.softmax(-1).view(rows, groups, -1, mask.shape[3]) @ _select(value, keys)
        outputs.append(output.view(rows, heads, count, -1).transpose(1, 2))
    return torch.cat(outputs, 1), None


def _split(by_query: Tensor) -> tuple[Tensor, ...]:
    length = by_query.shape[2]
    count = max(1, round(length / QUERIES))
    return by_query.split(math.ceil(length / count / KEYS) * KEYS, 2)


def _blocks(mask: Tensor) -> list[_Block]:
    blocks = []
    tiles = torch.arange(mask.shape[3]) // KEYS
    for part in _split(mask):
        visible = part.amax((0, 1, 2)) > torch.finfo(mask.dtype).min
        seen = torch.isin(tiles, tiles[visible]).nonzero()[:, 0]
        keys = slice(int(seen[0]), int(seen[-1]) + 1) if seen[-1] - seen[0] < len(seen) else seen
        blocks.append(_Block(keys, part[..., keys].clone()))  # a view would keep the mask, and so its plan, alive
    return blocks


def _select(values: Tensor, keys: Tensor | slice) -> Tensor:
    return values[:, :, keys] if isinstance(keys, slice) else values.index_select(2, keys)


AttentionInterface.register(NAME, packed_attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
