"""A LoRA adapter as llama.cpp and Ollama read it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from gguf import MODEL_ARCH, MODEL_ARCH_NAMES, GGUFReader, GGUFType, GGUFWriter, Keys, get_tensor_name_map
from torch import Tensor

from ralfit.edits.factors import Factors
from ralfit.errors import InputError
from ralfit.shipping.factors import rank_of

FILE = "adapter.gguf"


class Family(NamedTuple):
    architecture: MODEL_ARCH
    interleaved: bool = False  # llama.cpp keeps the two halves of each query and key head's rows interleaved
    ollama: bool = False  # Ollama both imports its safetensors and runs it on the engine that takes adapters


# By model type. Each is a family whose linear layers llama.cpp's converter otherwise leaves as they are.
FAMILIES = {
    "llama": Family(MODEL_ARCH.LLAMA, interleaved=True, ollama=True),
    "mistral": Family(MODEL_ARCH.LLAMA, interleaved=True, ollama=True),
    "mixtral": Family(MODEL_ARCH.LLAMA, interleaved=True, ollama=True),
    "granite": Family(MODEL_ARCH.GRANITE, interleaved=True),
    "smollm3": Family(MODEL_ARCH.SMOLLM3, interleaved=True),
    "qwen2": Family(MODEL_ARCH.QWEN2, ollama=True),
    "qwen3": Family(MODEL_ARCH.QWEN3),
    "qwen3_moe": Family(MODEL_ARCH.QWEN3MOE),
    "gemma2": Family(MODEL_ARCH.GEMMA2, ollama=True),
    "gemma3": Family(MODEL_ARCH.GEMMA3),
    "gemma3_text": Family(MODEL_ARCH.GEMMA3),
    "phi3": Family(MODEL_ARCH.PHI3, ollama=True),
    "olmo2": Family(MODEL_ARCH.OLMO2),
    "gpt_oss": Family(MODEL_ARCH.GPT_OSS),
}
_INSTEAD = "export with --format merged, and convert that folder with llama.cpp's convert_hf_to_gguf.py"


def family_of(architecture: Any) -> Family:
    kind = architecture.model_type
    if kind not in FAMILIES:
        raise InputError(f"ralfit writes no GGUF adapter for a {kind} model; {_INSTEAD}")
    return FAMILIES[kind]


def write_gguf_adapter(factors: Mapping[str, Factors], architecture: Any, out: Path) -> None:
    names = _tensor_names(factors, architecture)
    writer = GGUFWriter(out / FILE, MODEL_ARCH_NAMES[family_of(architecture).architecture])
    writer.add_type(GGUFType.ADAPTER)
    writer.add_string(Keys.Adapter.TYPE, "lora")
    writer.add_float32(Keys.Adapter.LORA_ALPHA, rank_of(factors))
    for module, (down, up) in factors.items():
        writer.add_tensor(f"{names[module]}.lora_a", down.numpy())
        writer.add_tensor(f"{names[module]}.lora_b", up[_row_order(module, len(up), architecture)].numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_gguf_adapter(modules: Iterable[str], architecture: Any, folder: Path) -> dict[str, Factors]:
    tensors = {tensor.name: torch.tensor(tensor.data) for tensor in GGUFReader(folder / FILE).tensors}
    factors = {}
    for module, name in _tensor_names(modules, architecture).items():
        down, up = tensors[f"{name}.lora_a"], tensors[f"{name}.lora_b"]
        factors[module] = Factors(down, up[_row_order(module, len(up), architecture).argsort()])
    return factors


def _tensor_names(modules: Iterable[str], architecture: Any) -> dict[str, str]:
    known = get_tensor_name_map(family_of(architecture).architecture, architecture.get_text_config().num_hidden_layers)
    names = {}
    for module in modules:
        name = known.get_name(re.sub(r"^.*\.layers\.", "model.layers.", module))
        if name is None:
            raise InputError(f"llama.cpp has no tensor for the module {module}; {_INSTEAD}")
        names[module] = f"{name}.weight"
    return names


def _row_order(module: str, rows: int, architecture: Any) -> Tensor:
    order = torch.arange(rows)
    if not (family_of(architecture).interleaved and module.endswith((".q_proj", ".k_proj"))):
        return order
    text = architecture.get_text_config()
    heads = text.num_attention_heads if module.endswith(".q_proj") else text.num_key_value_heads
    return order.reshape(heads, 2, -1).transpose(1, 2).flatten()
