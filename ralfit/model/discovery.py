"""Finds a model's attention and FFN modules, and the matrices in each, from its structure."""

import re
from collections.abc import Iterator
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from ralfit.model.sites import ModuleMap, Site

_ROLES = {
    "q": {"q_proj", "q", "query", "wq"},
    "k": {"k_proj", "k", "key", "wk"},
    "v": {"v_proj", "v", "value", "wv"},
    "g": {"gate_proj", "w1", "wi_0"},
    "u": {"up_proj", "c_fc", "fc1", "fc_in", "dense_h_to_4h", "w3", "wi", "wi_1"},
    "d": {"down_proj", "fc2", "fc_out", "dense_4h_to_h", "w2"},
    "o": {"o_proj", "out_proj", "c_proj", "dense", "o", "wo"},
}
_IN_FFN = re.compile(r"mlp|ffn|feed_forward|DenseReluDense")
_CROSS = re.compile(r"EncDec|cross|encoder_attn")
_EXPERTS = re.compile(r"expert|moe", re.IGNORECASE)


def survey(model: Any) -> ModuleMap:
    """Works on a model without weights, too."""
    names = {module: name for name, module in model.named_modules()}
    stacks = {"": model.get_decoder()}
    if model.config.is_encoder_decoder:
        stacks = {"encoder-": model.get_encoder(), "decoder-": model.get_decoder()}
    sites: list[Site] = []
    missed: list[str] = []
    for stack, root in stacks.items():
        for number, layer in enumerate(layers_of(root)):
            found = list(_sites(layer, names[layer], stack, number))
            sites += found
            kinds = {site.kind.removeprefix(stack) for site in found}
            missed += [f"{names[layer]} ({kind})" for kind in ("attention", "ffn") if kind not in kinds]
    return ModuleMap(sites=sites, missed=missed)


def layers_of(root: nn.Module) -> list[nn.Module]:
    lists = [module for module in root.modules() if isinstance(module, nn.ModuleList)]
    return list(max(lists, key=lambda layers: sum(each.numel() for each in layers.parameters()), default=[]))


def _sites(layer: nn.Module, prefix: str, stack: str, number: int) -> Iterator[Site]:
    matrices: dict[str, dict[str, str]] = {}
    shapes = {}
    for path, module in layer.named_modules():
        role = next((role for role, leaves in _ROLES.items() if path.rpartition(".")[2] in leaves), None)
        if role is None or not isinstance(module, nn.Linear | Conv1D) or _EXPERTS.search(path):
            continue
        if role == "o" and _IN_FFN.search(path):  # GPT-2 and T5 use one name for both output matrices
            role = "d"
        kind = "ffn" if role in "gud" else "cross-attention" if _CROSS.search(path) else "attention"
        name = f"{prefix}.{path}"
        matrices.setdefault(kind, {})[role] = name
        shapes[name] = (
            (module.nx, module.nf) if isinstance(module, Conv1D) else (module.in_features, module.out_features)
        )
    for kind, roles in matrices.items():
        if "o" in roles or "d" in roles:
            sizes = {name: shapes[name] for name in roles.values()}
            yield Site(kind=stack + kind, layer=number, matrices=roles, shapes=sizes)
