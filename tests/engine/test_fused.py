import numpy as np
import pytest
import tiny
import torch
from peft import LoraConfig

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.edits.lora import attached, dropping_out, new_lora
from ralfit.engine import fused
from ralfit.engine.core import Tap
from ralfit.engine.generation import View, generate
from ralfit.engine.guard import guarded_engine
from ralfit.engine.matrices import LowRank, Matrix, Projection
from ralfit.engine.packing import Tree
from ralfit.model.loading import load_engine
from ralfit.training.trainer import recomputing_activations, trainable

STEM = tuple(range(20, 100))
TREES = [Tree((*STEM, n), ((5, 6, n), (5, 9))) for n in range(3, 9)] + [Tree((7, 8, 9), ((4, 4, 4),))]


def engines(kind, dtype=torch.float32):
    """The stock model, and the same one fused. Norms and biases are random, or a mistake with them would not show."""
    models = [tiny.model(kind, sliding_window=None) for _ in range(2)]
    for model in models:
        torch.manual_seed(0)
        for vector in (each for each in model.parameters() if each.dim() == 1):
            vector.uniform_(0.5, 1.5)
        model.to(dtype)
    fused.fuse_layers(models[1], reordered=fused.reordered_bytes(models[1], dtype, 2**30) > 0)
    return list(map(guarded_engine, models))


def adapted(engine, dropout=0.0):
    names = [name for name in engine.modules if name.endswith("_proj")]
    return new_lora(engine.model, {name: 1 + number for number, name in enumerate(names)}, 2, dropout, 0)


def scores_and_gradients(engine):
    for factor in trainable(engine.model):
        torch.nn.init.normal_(factor, std=0.05)
    scores = engine.predict(TREES).sums()
    return scores, *torch.autograd.grad(scores @ torch.linspace(-1, 1, len(scores)), trainable(engine.model))


@pytest.fixture
def fused_passes(monkeypatch):
    calls, apply = [], fused._AfterAttention.apply
    monkeypatch.setattr(fused._AfterAttention, "apply", lambda *given: calls.append(1) or apply(*given))
    return calls


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("kind", fused.FAMILIES)
def test_scores_and_gradients_are_those_of_the_stock_layers(kind, dtype, error, fused_passes):
    results = []
    for engine in engines(kind, dtype):
        fused_passes.clear()
        with adapted(engine):
            results.append(scores_and_gradients(engine))
    assert fused_passes
    for stock, ours in zip(*results, strict=True):
        assert (ours - stock).norm() < error * stock.norm()


@pytest.mark.parametrize("kind", fused.FAMILIES)
def test_answers_are_those_of_the_stock_layers(kind):
    stock, ours = engines(kind)
    assert ours.limits.pages
    views = [View([tree.prefix for tree in TREES])]
    assert generate(ours, views, 8, lambda _: False) == generate(stock, views, 8, lambda _: False)


@pytest.mark.parametrize("around", [recomputing_activations, lambda engine: dropping_out(engine.model)])
def test_recomputed_activations_and_dropout_still_act(around):
    results = []
    for engine in engines("llama"):
        with adapted(engine, dropout=0.5), around(engine):
            results.append(scores_and_gradients(engine))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("module", ["mlp", "mlp.down_proj", "input_layernorm"])
def test_a_hook_inside_a_layer_is_called(module):
    tap = Tap(f"model.layers.1.{module}")
    stock, ours = (engine.before_tokens(TREES, [tap])[0] for engine in engines("llama"))
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)


def test_a_model_that_is_converted_afterwards_is_still_right():
    stock, ours = engines("llama", torch.bfloat16)
    for engine in (stock, ours):
        engine.model.float()
    np.testing.assert_allclose(np.concatenate(ours.score(TREES)), np.concatenate(stock.score(TREES)), atol=1e-4)


def test_a_small_update_survives_a_large_residual_stream():
    torch.manual_seed(0)
    inputs, residual = torch.rand(512, 16).bfloat16(), 100 + torch.rand(512, 64).bfloat16()
    matrix = Matrix(torch.randn(64, 16).bfloat16(), None, reordered=False)
    adapter = LowRank(torch.ones(1, 16) / 8, torch.full((64, 1), 0.05), 1.0)
    tuned, base = (Projection(matrix, each).forward(inputs, residual).float() for each in (adapter, None))
    assert (tuned - base).mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gate_on_a_factor_is_obeyed(dtype):
    engine = engines("llama", dtype)[1]
    with adapted(engine):
        for name, module in engine.model.named_modules():
            if name.endswith("lora_A.default"):
                module.register_forward_hook(lambda _, inputs, output: 0 * output)
        _, *gradients = scores_and_gradients(engine)
    assert not any(each.any() for each in gradients)


def test_matrices_are_not_copied_where_memory_is_short():
    assert fused.reordered_bytes(tiny.model(), torch.bfloat16, free=100_000) == 0


@pytest.mark.parametrize("saved", ["lm_head", "input_layernorm", "self_attn", "layers.1"])
def test_a_module_that_an_adapter_replaces_is_used(saved, tiny_model):
    engine = load_engine(ModelConfig(name=str(tiny_model), dtype="bfloat16"), RuntimeConfig(device="cpu"))
    before = np.concatenate(engine.score(TREES))
    config = LoraConfig(target_modules=["model.layers.0.mlp.up_proj"], modules_to_save=[saved])
    with attached(engine.model, config, 0):
        for weight in trainable(engine.model.eval()):
            weight.data *= 2
        engine.model.requires_grad_(False)
        assert np.abs(np.concatenate(engine.score(TREES)) - before).mean() > 1
