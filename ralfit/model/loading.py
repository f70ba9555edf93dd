"""Loads a model and its tokenizer onto the best device, in the precision that is fastest there."""

from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from ralfit import process
from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.engine import attention
from ralfit.engine.core import Engine
from ralfit.engine.guard import guarded_engine
from ralfit.errors import InputError
from ralfit.model.memory import placement
from ralfit.model.source import model_folder
from ralfit.process import operator_allows


def pick_device(runtime: RuntimeConfig) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if runtime.device == "auto":
        return next(device for device, found in present.items() if found)
    if not present[runtime.device]:
        raise InputError(f"runtime.device is {runtime.device}, and this machine has no such device")
    return runtime.device


def pick_dtype(config: ModelConfig, device: str) -> torch.dtype:
    if config.dtype != "auto":
        return getattr(torch, config.dtype)
    return torch.bfloat16 if process.computes_bfloat16(device) else torch.float32


def load_tokenizer(config: ModelConfig) -> Any:
    folder = model_folder(config, weights=False)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=operator_allows("REMOTE_CODE"))
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one when the files are missing
        raise InputError(f"{config.name} has no tokenizer files")
    return tokenizer


def load_architecture(config: ModelConfig) -> Any:
    folder = model_folder(config, weights=False)
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=operator_allows("REMOTE_CODE"))
    except (ValueError, OSError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(f"{config.name} needs its own code; set RALFIT_ALLOW_REMOTE_CODE=1 to run it") from None
        raise InputError(f"cannot read {config.name}: {str(error).splitlines()[0]}") from None


def skeleton(config: ModelConfig) -> Any:
    """The model's modules and shapes, without weights."""
    architecture = load_architecture(config)
    try:
        with torch.device("meta"):
            return _auto(architecture).from_config(
                architecture, trust_remote_code=operator_allows("REMOTE_CODE"), attn_implementation="eager"
            )
    except ValueError:
        raise InputError(f"{config.name} is a {architecture.model_type} model, which does not generate text") from None


def load_model(config: ModelConfig, runtime: RuntimeConfig) -> Any:
    """The frozen model, as transformers builds it."""
    process.import_bitsandbytes_offline()
    device = pick_device(runtime)
    dtype = pick_dtype(config, device)
    shape = skeleton(config)
    device_map = placement(shape, config, dtype, device)
    # Named here, since a model's config could otherwise ask for a kernel from the Hub.
    fused = process.has_fused_attention(shape) and not getattr(
        shape.config.get_text_config(), "attn_logit_softcapping", None
    )
    transformers.logging.disable_progress_bar()
    model, report = _auto(shape.config).from_pretrained(
        model_folder(config),
        dtype=dtype,
        device_map=device_map,
        attn_implementation="sdpa" if fused else "eager",
        quantization_config=_quantization(config, dtype),
        use_safetensors=None if operator_allows("PICKLE") else True,
        trust_remote_code=operator_allows("REMOTE_CODE"),
        use_kernels=False,  # they are code from the Hub
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{config.name} lacks {len(missing)} weights, such as {missing[0]}")
    for module in model.modules():
        # bitsandbytes would repack a 4-bit layer for a CPU kernel that has no backward pass, and lose gradients.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    model.name_or_path = config.name
    return model.eval().requires_grad_(False)


def load_engine(config: ModelConfig, runtime: RuntimeConfig) -> Engine:
    model = load_model(config, runtime)
    if model.device.type == "cpu":
        process.keep_freed_memory()
        if process.takes_custom_attention(model) and model.dtype == torch.bfloat16:
            model.set_attn_implementation(attention.NAME)
    return guarded_engine(model, runtime.pack_tokens)


def _auto(architecture: Any) -> Any:
    return AutoModelForSeq2SeqLM if architecture.is_encoder_decoder else AutoModelForCausalLM


def _quantization(config: ModelConfig, dtype: torch.dtype) -> Any:
    if config.quantize == "none":
        return None
    if not transformers.utils.is_bitsandbytes_available():
        raise InputError("model.quantize=4bit needs bitsandbytes: install ralfit with its `4bit` extra")
    return transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
