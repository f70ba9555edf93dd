"""Tiny twins of the model families: each one's own classes, chat template and end tokens, with random weights."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import tiny
import torch
import transformers
from tokenizers import Regex, pre_tokenizers

TEMPLATES = Path(find_spec("trl").origin).parent / "chat_templates"
MARKER = re.compile(r"<[^<>\s'\"{}()%+]+>|\[/?[A-Z_]{3,}\]")
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.2,
}
_SLIDING = {"sliding_window": 32, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
_MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
_LINEAR = {f"linear_{part}": 8 for part in ("key_head_dim", "value_head_dim")} | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 32,
}
_SHARED_KEYS = {
    "num_hidden_layers": 4,
    "num_kv_shared_layers": 2,
    "layer_types": _SLIDING["layer_types"] * 2,
    "vocab_size_per_layer_input": 1024,
}
_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}
_QWEN_TOWER = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
_QWEN_ENDS = ("<|im_end|>", "<|endoftext|>")


class Twin(NamedTuple):
    template: str
    ends: tuple[str, ...]
    text: dict
    vision: dict | None = None


TWINS = {
    "llama": Twin("llama3_2", ("<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"), {}),
    "qwen2": Twin("qwen2_5", _QWEN_ENDS, {}),
    "qwen3": Twin("qwen3", _QWEN_ENDS, {}),
    "qwen3_moe": Twin("qwen3", _QWEN_ENDS, _EXPERTS | {"moe_intermediate_size": 16}),
    "qwen2_5_vl": Twin("qwen2_5_vl", _QWEN_ENDS, _MROPE, _QWEN_TOWER),
    "qwen3_vl": Twin("qwen3_vl", _QWEN_ENDS, _MROPE, _QWEN_TOWER),
    "qwen3_5": Twin("qwen3_5_think", _QWEN_ENDS, _LINEAR | _MROPE, _QWEN_TOWER),
    "gemma2": Twin("gemma", ("<eos>", "<end_of_turn>"), _SLIDING),
    "gemma3": Twin("gemma3", ("<eos>", "<end_of_turn>"), _SLIDING | {"sliding_window": 512}, _TOWER),
    "gemma4": Twin(
        "gemma4",
        ("<eos>", "<turn|>"),
        _SLIDING | {"sliding_window": 512, "global_head_dim": 8, "hidden_size_per_layer_input": 8} | _SHARED_KEYS,
        _TOWER | {"num_key_value_heads": 2},
    ),
    "mistral": Twin("mistral_7b_v0_3", ("</s>",), {"sliding_window": 64}),
    "mixtral": Twin("mistral", ("</s>",), _EXPERTS),
    "mistral3": Twin("mistral_medium_3_5", ("</s>",), {"model_type": "mistral", "sliding_window": None}, _TOWER),
    "phi3": Twin("phi4_mini", ("<|endoftext|>", "<|end|>"), {}),
    "gpt_oss": Twin("gptoss", ("<|return|>", "<|endoftext|>", "<|call|>"), _SLIDING | _EXPERTS),
    "lfm2": Twin("lfm2", ("<|im_end|>",), {"layer_types": ["conv", "full_attention"]}),
}


def tokenizer_for(template, ends=()):
    """Every marker that the template writes is a control token."""
    tokenizer = tiny.tokenizer(bos=True)
    tokenizer.chat_template = template.read_text()
    core = tokenizer.backend_tokenizer  # line ends stay together, as in Llama's and Qwen's tokenizers
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex("\n+"), "isolated"), core.pre_tokenizer])
    tokenizer.add_tokens(sorted({*MARKER.findall(tokenizer.chat_template), *ends}), special_tokens=True)
    return tokenizer


def save_twin(folder, kind):
    twin = TWINS[kind]
    tokenizer = tokenizer_for(TEMPLATES / f"{twin.template}.jinja", twin.ends)
    tokenizer.eos_token, ends = twin.ends[0], tokenizer.convert_tokens_to_ids(list(twin.ends))
    text = TEXT | {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": ends, "pad_token_id": 0} | twin.text
    settings = {"text_config": text, "vision_config": dict(twin.vision)} if twin.vision else text
    auto = transformers.AutoModelForImageTextToText if twin.vision else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **settings))
    model.generation_config.eos_token_id = ends
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
