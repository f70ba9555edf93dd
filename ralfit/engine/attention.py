"""Attention for packed rows in bfloat16 on a CPU, where two matrix products are faster than the fused kernel."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "ralfit_cpu"
MAX_SCORES = 2048**2  # a head's; past this, holding them all costs more than it saves


def packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    rows, heads, length, size = query.shape
    groups, width = key.shape[1:3]
    ordinary = all(options.get(name) is None for name in ("position_bias", "softcap")) and not options.get("dropout")
    if attention_mask is None or attention_mask.dtype == torch.bool or not ordinary or length * width > MAX_SCORES:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    # Query heads that share a key head become one taller matrix, so keys are never repeated.
    query = (query * (options.get("scaling") or size**-0.5)).reshape(rows, groups, -1, size)
    scores = (query @ key.mT).view(rows, heads, length, width) + attention_mask
    output = scores.softmax(-1).view(rows, groups, -1, width) @ value
    return output.view(rows, heads, length, -1).transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, packed_attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
