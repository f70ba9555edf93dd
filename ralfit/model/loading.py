"""Loads a model and its tokenizer onto the best device, in the precision that is fastest there."""

import re
from collections.abc import Iterable
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from ralfit import process
from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.data.question import Question
from ralfit.engine import attention
from ralfit.engine.core import Engine
from ralfit.engine.fused import can_fuse, fuse_layers, reordered_bytes
from ralfit.engine.guard import guarded_engine
from ralfit.engine.matrices import Matrix
from ralfit.errors import InputError
from ralfit.model.encoding import Encoder
from ralfit.model.memory import fit_limits, free_bytes, is_quantized, placement, token_bytes
from ralfit.model.source import check_weights, model_folder, read_settings, stored_quantization
from ralfit.process import operator_allows

_OVERFLOWS_FLOAT16 = re.compile(r"gemma|t5|gpt_oss")
_WEIGHT_SCALE = re.compile(r"weight_scale|scale_weight|qscale|_scales$")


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
    if process.computes_bfloat16(device):
        return torch.bfloat16
    halves = device == "cuda" and not _OVERFLOWS_FLOAT16.search(load_architecture(config).model_type)
    return torch.float16 if halves else torch.float32


def load_tokenizer(config: ModelConfig) -> Any:
    folder = model_folder(config, weights=False)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=operator_allows("REMOTE_CODE"))
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one when the files are missing
        raise InputError(f"{config.name} has no tokenizer files")
    if not tokenizer.chat_template and (folder / "chat_template.json").is_file():  # a multimodal processor's
        tokenizer.chat_template = read_settings(folder / "chat_template.json").get("chat_template")
    return tokenizer


def load_encoder(config: ModelConfig) -> Encoder:
    """Needs no weights."""
    tokenizer, architecture = load_tokenizer(config), load_architecture(config)
    generation = read_settings(model_folder(config, weights=False) / "generation_config.json")
    ends = generation.get("eos_token_id", getattr(architecture.get_text_config(decoder=True), "eos_token_id", None))
    return Encoder(tokenizer, architecture.is_encoder_decoder, [ends] if isinstance(ends, int) else ends or ())


def check_chat_template(encoder: Encoder, questions: Iterable[Question]) -> None:
    """Raises InputError if the template cannot render an answer, or the turns of one of these questions."""
    shapes = {(bool(each.system), tuple(role for role, _ in each.history)): each for each in questions}
    examples = [encoder.render(question, "chat") for question in shapes.values()]
    encoder.trees([encoder.template([("user", "Why?")], ["Because."]), *examples], terminated=True)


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
    process.avoid_cudnn_attention()
    device = pick_device(runtime)
    dtype = pick_dtype(config, device)
    shape, quantization = skeleton(config), _quantization(config, dtype)
    device_map = placement(shape, config, dtype, device)
    check_weights(config)
    by_way_of_cpu = device == "mps" and not is_quantized(shape, config)
    # Named here, since a model's config could otherwise ask for a kernel from the Hub.
    fused = process.has_fused_attention(shape) and not getattr(
        shape.config.get_text_config(), "attn_logit_softcapping", None
    )
    transformers.logging.disable_progress_bar()
    model, report = _auto(shape.config).from_pretrained(
        model_folder(config),
        dtype=dtype,
        # Converting a checkpoint's type while loading it straight onto an Apple GPU crashes.
        device_map="cpu" if by_way_of_cpu else device_map,
        attn_implementation="sdpa" if fused else "eager",
        use_safetensors=None if operator_allows("PICKLE") else True,
        trust_remote_code=operator_allows("REMOTE_CODE"),
        use_kernels=False,  # they are code from the Hub
        output_loading_info=True,
        **quantization,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{config.name} lacks {len(missing)} weights, such as {missing[0]}")
    if unused := sorted(key for key in report["unexpected_keys"] if _WEIGHT_SCALE.search(key)):
        raise InputError(f"{config.name} has quantised weights whose scales cannot be applied, such as {unused[0]}")
    for module in model.modules():
        # bitsandbytes would repack a 4-bit layer for a CPU kernel that has no backward pass, and lose gradients.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
            module.compute_dtype = dtype  # a 4-bit checkpoint names its author's, which this device may lack
    if by_way_of_cpu:
        model.to(device)
    model.name_or_path = config.name
    return model.eval().requires_grad_(False)


def load_engine(config: ModelConfig, runtime: RuntimeConfig) -> Engine:
    model = load_model(config, runtime)
    device, devices = model.device.type, len({parameter.device for parameter in model.parameters()})
    free, fused = sum(free_bytes(device)[:devices]), devices == 1 and can_fuse(model, model.dtype, device)
    copies = reordered_bytes(model, model.dtype, free) if fused and device == "cpu" else 0
    if fused:
        fuse_layers(model, reordered=copies > 0)
    if device == "cpu":
        process.keep_freed_memory()
        if process.takes_custom_attention(model) and model.dtype == torch.bfloat16:
            model.set_attn_implementation(attention.NAME)
    engine = guarded_engine(model, runtime.pack_tokens)
    # Other architectures, and a RoPE that stretches, may ask the CPU what to do next, which no graph can replay.
    engine.limits.graphs = fused and device == "cuda" and not engine.limits.stretches
    if copies:
        engine.head.matrix = Matrix(engine.head.layer.weight, engine.head.layer.bias, reordered=True)
    if runtime.pack_tokens is None:
        fit_limits(engine.limits, token_bytes(model, model.dtype.itemsize, fused), free - copies)
    return engine


def _auto(architecture: Any) -> Any:
    if architecture.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    # A vision-language model is loaded whole, so that an adapter has its checkpoint's names. It is given only text.
    causal, with_images = transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    wrapper = type(architecture) not in causal and type(architecture) in with_images
    return transformers.AutoModelForImageTextToText if wrapper else AutoModelForCausalLM


def _quantization(config: ModelConfig, dtype: torch.dtype) -> dict[str, Any]:
    """Arguments of `from_pretrained`. Even `quantization_config=None` would erase the checkpoint's own."""
    stored = stored_quantization(config)
    # Their kernels are code from the Hub, for recent GPUs only, so the weights are expanded.
    if stored == "fp8":
        return {"quantization_config": transformers.FineGrainedFP8Config(dequantize=True)}
    if stored == "mxfp4":
        return {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    if stored or config.quantize == "none":
        return {}
    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    return {"quantization_config": nf4}
