"""The commands that serve an export."""

import json
import re
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

from ralfit.shipping.adapter_files import is_wrapper
from ralfit.shipping.gguf_adapter import FILE, suits_ollama


class Served(NamedTuple):
    format: str
    folder: Path  # the export's
    base: str  # a Hub name or a folder
    commit: str | None  # of a Hub model
    architecture: Any
    rank: int | None
    thinks: bool  # the chat template has a thinking mode, which was off in training


def commands(served: Served) -> str:
    """Lines for a shell."""
    if served.format == "gguf":
        return _llama_cpp(served)
    if served.format == "peft" or served.architecture.is_encoder_decoder:  # vLLM serves no T5
        return _python(served)
    return _vllm(served)


def _llama_cpp(served: Served) -> str:
    base, converted, adapter, modelfile = (
        quote(str(served.folder / name)) for name in ("base", "base.gguf", FILE, "Modelfile")
    )
    if served.commit:
        lines = [f"hf download {quote(served.base)} --revision {served.commit} --local-dir {base}"]
    else:
        lines = [f"cp -RL {quote(served.base + '/.')} {base}"]
    if suits_ollama(served.architecture):
        name = re.sub(r"[^a-z0-9]+", "-", served.folder.name.lower()).strip("-") or "tuned"
        lines += ["# With Ollama:", f"ollama create {name} -f {modelfile}", f"ollama run {name}"]
    else:
        lines += ["# For Ollama, export this family with --format merged, and convert that folder to GGUF."]
    server = f"llama-server --model {converted} --lora {adapter} --temp 0"
    lines += [
        "# With llama.cpp, whose repository has the converter:",
        f"python convert_hf_to_gguf.py {base} --outfile {converted}",
        f"{server} --reasoning off" if served.thinks else server,
    ]
    return "\n".join(lines)


def _vllm(served: Served) -> str:
    if served.format == "merged":
        command = f"vllm serve {quote(str(served.folder))}"
    else:
        revision = f" --revision {served.commit}" if served.commit else ""
        command = (
            f"vllm serve {quote(served.base)}{revision} --enable-lora --max-lora-rank {served.rank} "
            f"--lora-modules {quote(f'tuned={served.folder}')}"
        )
    if served.thinks:
        command += """ --default-chat-template-kwargs '{"enable_thinking": false}'"""
    return command if served.format == "merged" else f'{command}\n# Ask for the model "tuned": the other is the base.'


def _python(served: Served) -> str:
    auto = "AutoModelForImageTextToText" if is_wrapper(served.architecture) else "AutoModelForCausalLM"
    if served.architecture.is_encoder_decoder:
        auto = "AutoModelForSeq2SeqLM"
    folder, base = (json.dumps(name, ensure_ascii=False) for name in (str(served.folder), served.base))
    revision = f', revision="{served.commit}"' if served.commit else ""
    if served.format == "merged":
        lines = [f"from transformers import {auto}", f"model = {auto}.from_pretrained({folder})"]
    else:
        lines = [
            "from peft import PeftModel",
            f"from transformers import {auto}",
            f"model = PeftModel.from_pretrained({auto}.from_pretrained({base}{revision}), {folder})",
        ]
    return "python -i -c " + quote("\n".join(["", *lines]))
