"""A PEFT adapter's two files, under the names that others know the base model and its modules by."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoModelForImageTextToText

from ralfit.edits.lora import WEIGHTS

SETTINGS = "adapter_config.json"
_PEFT_PREFIX = "base_model.model."


def is_wrapper(architecture: Any) -> bool:
    """Whether the checkpoint holds a text model inside a multimodal one."""
    return type(architecture) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not architecture.is_encoder_decoder


def decoder_name(model: Any) -> str:
    decoder = model.get_decoder()
    return next(name for name, module in model.named_modules() if module is decoder)


def decoder_names(model: Any, architecture: Any) -> tuple[str, str]:
    """Where the text model is in `model`, and in the checkpoint's own class.

    They differ where transformers loaded only the text part, as it does for Qwen3.5. A server loads the whole, and
    ignores an adapter whose names it does not find there.
    """
    if not is_wrapper(architecture):
        return "", ""
    with torch.device("meta"):
        return decoder_name(model), decoder_name(AutoModelForImageTextToText.from_config(architecture))


def copy_adapter(source: Path, out: Path, base: str, old: str, new: str) -> None:
    """Names `base` as its base model, and moves its modules from under `old` to under `new`."""

    def moved(module: str) -> str:
        return new + module.removeprefix(old)

    settings = json.loads((source / SETTINGS).read_bytes()) | {"base_model_name_or_path": base}
    tensors = load_file(source / WEIGHTS)
    if old != new:
        tensors = {_PEFT_PREFIX + moved(key.removeprefix(_PEFT_PREFIX)): value for key, value in tensors.items()}
        # With whole names as targets, loading onto the other class is an error and not an adapter that does nothing.
        settings["target_modules"] = sorted({key.removeprefix(_PEFT_PREFIX).partition(".lora_")[0] for key in tensors})
        for patterns in ("rank_pattern", "alpha_pattern"):
            settings[patterns] = {
                moved(pattern.replace(r"\.", ".")).replace(".", r"\."): value
                for pattern, value in settings[patterns].items()
            }
    (out / SETTINGS).write_text(json.dumps(settings, indent=2), encoding="utf-8")
    save_file(tensors, out / WEIGHTS, metadata={"format": "pt"})
