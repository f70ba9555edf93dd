"""Memory at real models' shapes, without their weights."""

import pytest
import tiny
import torch
import transformers

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.edits.lora import new_lora
from ralfit.engine.fused import fuse_layers
from ralfit.engine.guard import guarded_engine
from ralfit.engine.packing import Tree
from ralfit.errors import InputError
from ralfit.model import memory, planning
from ralfit.model.discovery import survey
from ralfit.model.loading import load_engine, skeleton
from ralfit.model.memory import GIB

QWEN3 = {"vocab_size": 151_936, "num_attention_heads": 32, "head_dim": 128}
QWEN3_8B = QWEN3 | {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "num_key_value_heads": 8}
QWEN3_30B = QWEN3 | {
    "hidden_size": 2048,
    "num_hidden_layers": 48,
    "num_key_value_heads": 4,
    "moe_intermediate_size": 768,
}


def described(folder, kind, settings, **options):
    transformers.AutoConfig.for_model(kind, **settings).save_pretrained(folder)
    return ModelConfig(name=str(folder), **options)


@pytest.fixture
def gpus(monkeypatch):
    def have(*gibibytes):
        monkeypatch.setattr(planning, "pick_device", lambda _: "cuda")
        monkeypatch.setattr(memory, "release_memory", lambda: None)
        monkeypatch.setattr(memory, "free_bytes", lambda _: [size * GIB for size in gibibytes])

    return have


@pytest.mark.parametrize(
    ("free", "options"), [(22, {"dtype": "bfloat16"}), (14.5, {"dtype": "float16", "quantize": "4bit"})]
)
def test_an_8b_model_is_planned_to_fit_a_24_gb_card_and_in_4_bits_a_t4(tmp_path, gpus, free, options):
    gpus(free)
    peak = planning.planned_peak(described(tmp_path, "qwen3", QWEN3_8B, **options), RuntimeConfig(), 2048)
    assert 0.6 * free < peak / GIB < free


def test_experts_stored_as_one_tensor_are_not_counted_as_quantised(tmp_path):
    shape = skeleton(described(tmp_path, "qwen3_moe", QWEN3_30B))
    assert 54 < memory.weight_bytes(shape, 2, quantized=True) / GIB < 57


def test_a_model_too_large_is_refused_with_what_would_fit(tmp_path, gpus):
    config = described(tmp_path, "llama", {})

    def place(*gibibytes):
        gpus(*gibibytes)
        return memory.placement(skeleton(config), config, torch.bfloat16, "cuda")

    assert (place(24), place(10, 10)) == ("cuda", "balanced")
    with pytest.raises(InputError, match=r"needs about 13\.7 GiB.*--set model.quantize=4bit \(5\.0 GiB\)"):
        place(8)
    with pytest.raises(InputError, match=r"up to about 2\.3B parameters"):
        place(2)


@pytest.mark.parametrize("fused", [False, True])
def test_the_estimate_of_a_token_is_what_the_backward_pass_keeps(fused):
    sizes = {"hidden_size": 64, "intermediate_size": 192, "head_dim": 16, "num_hidden_layers": 8}
    engine, kept = guarded_engine(tiny.model(**sizes)), {}
    if fused:
        fuse_layers(engine.model, reordered=False)

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    ranks = {site.output: 4 for site in survey(engine.model).sites}
    trees = [Tree((first,), (tuple(range(64)),)) for first in range(16)]
    with new_lora(engine.model, ranks, 2, 0, 0), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        engine.predict(trees).sums()
    assert memory.SLACK * sum(kept.values()) / 1024 == pytest.approx(
        memory.token_bytes(engine.model, 4, fused).trained, rel=0.25
    )


def test_little_memory_lowers_the_budget_of_training(tiny_model, monkeypatch):
    monkeypatch.setattr("ralfit.model.loading.free_bytes", lambda _: [(memory.WORKING_BYTES + 3e6) / memory.USABLE])
    engine = load_engine(ModelConfig(name=str(tiny_model), dtype="float32"), RuntimeConfig(device="cpu"))
    assert engine.within_memory(lambda: (engine.limits.budget, engine.limits.memory_is_short)) == (512, True)
