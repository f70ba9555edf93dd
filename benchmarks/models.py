"""The model that a benchmark runs: a named one, or Llama-2-7B's shape with random weights."""

import argparse
from pathlib import Path

from isolation import in_new_process

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=SMALL, help="or 7b-shape: random weights")
    parser.add_argument("--tokenizer", default=SMALL, help="for 7b-shape")


def chosen_model(args: argparse.Namespace, folder: Path) -> str:
    return in_new_process(_random_7b, folder, args.tokenizer) if args.model == "7b-shape" else args.model


def _random_7b(folder: Path, tokenizer: str) -> str:
    import torch
    import transformers

    words = transformers.AutoTokenizer.from_pretrained(tokenizer)
    shape = transformers.LlamaConfig(vocab_size=len(words), max_position_embeddings=4096)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        transformers.AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)
