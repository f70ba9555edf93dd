"""The model that a benchmark runs: a named one, or a shape with random weights, which needs no download."""

import argparse
import gzip
import json
from itertools import islice
from pathlib import Path
from typing import Any

from isolation import in_new_process

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TINY = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
SHAPES = {"7b-shape": {"vocab_size": 32_000}, "tiny-shape": _TINY | {"vocab_size": 2000}}  # the rest is Llama-2-7B's
_START, _END = "<|im_start|>", "<|im_end|>"
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=SMALL, help=f"or {' or '.join(SHAPES)}: random weights")
    parser.add_argument("--runs", type=int, default=3, help="a figure is the median of this many")


def chosen_model(name: str, data: Path, folder: Path) -> str:
    return in_new_process(save_shape, name, data, folder) if name in SHAPES else name


def save_shape(name: str, data: Path, folder: Path) -> str:
    import torch
    import transformers

    tokenizer = _tokenizer(data, SHAPES[name]["vocab_size"])
    ends = dict.fromkeys(("eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    shape = transformers.LlamaConfig(**SHAPES[name], **ends, bos_token_id=0, max_position_embeddings=4096)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        transformers.AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _tokenizer(data: Path, size: int) -> Any:
    """Trained on MMLU, so that the benchmarks' own text is as new to it as to a real model's."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    with gzip.open(data / "mmlu/test.jsonl.gz") as lines:
        texts = [" ".join([row["question"], *row["choices"]]) for row in map(json.loads, islice(lines, size // 2))]
    core = ByteLevelBPETokenizer()
    core.train_from_iterator(texts, size, min_frequency=1, special_tokens=[_START, _END], show_progress=False)
    names = {"bos_token": _START, "eos_token": _END, "pad_token": _END}
    return PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, chat_template=_CHATML, **names)
