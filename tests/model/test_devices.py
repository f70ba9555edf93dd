import re
from traceback import walk_stack

import fake_devices
import numpy as np
import pyarrow as pa
import pytest
import tiny
import torch
import transformers
from fake_devices import FIRST, SECOND, spread
from safetensors.torch import load_file

from ralfit import process
from ralfit.config import ModelConfig, RuntimeConfig, resolve
from ralfit.edits.lora import WEIGHTS
from ralfit.engine.guard import guarded_engine
from ralfit.engine.pressure import Pressure
from ralfit.model import memory
from ralfit.model.encoding import Encoder
from ralfit.model.language_model import LanguageModel
from ralfit.model.loading import load_model, pick_dtype
from ralfit.probing import mlp, probes
from ralfit.probing.activations import write_activations
from ralfit.training.loss_scaling import scaled_backward


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(2), "mixes"),
        (lambda x: x[torch.tensor([0], device=SECOND)], "mixes"),
        (lambda x: x.double(), "float64"),
        (lambda x: x.numpy(), "NumPy"),
        (lambda x: torch.ops.aten.to_mkldnn(x), "no to_mkldnn"),
    ],
)
def test_the_fake_devices_refuse_what_real_ones_do(fault, message):
    with fake_devices.enabled(), pytest.raises(AssertionError, match=message):
        fault(torch.ones(2, device=FIRST))


def test_the_default_recipe_runs_on_two_devices_with_apples_limits_though_memory_runs_out(
    tuned, tiny_model, tmp_path, monkeypatch
):
    """Each way into the engine, and each other line that puts a matrix on a device, is refused once."""
    monkeypatch.setattr("ralfit.engine.core.release_memory", lambda: None)  # it would take most of the time
    monkeypatch.setattr(Pressure, "succeeded", Pressure.__init__)  # and so would ever smaller passes
    refused = set()

    def allocated(tensor):
        if tensor.numel() >= 128:
            frames = [(frame.f_globals["__name__"], frame.f_code.co_name, line) for frame, line in walk_stack(None)]
            ours = tuple(each for each in frames if re.match(r"ralfit\.(?!engine)", each[0]))
            is_adapter = any(name == "ralfit.edits.lora" for name, *_ in ours)  # its weights cannot be made smaller
            if ours and not is_adapter and ours not in refused:
                refused.add(ours)
                raise RuntimeError("MPS backend out of memory")

    with fake_devices.enabled():
        lm = LanguageModel(guarded_engine(spread(tiny.model().bfloat16(), SECOND)), Encoder(tiny.tokenizer()))
        assert (lm.engine.device, lm.engine.limits.pages) == (FIRST, True)
        with monkeypatch.context() as patch:
            patch.setattr(fake_devices, "allocated", allocated)
            _, _, _, metrics = tuned(tiny_model, tmp_path / "out", lm=lm)
        examples = [lm.encoder.render(question, "primer") for question in tiny.questions(3)]
        scores, paged = lm.score(examples), lm.write(examples, 3, samples=2)
        lm.engine.limits.pages = False
        padded = lm.write(examples, 3, samples=2)
    functions = {function for frames in refused for _, function, _ in frames}
    assert {"sample", "extract", "_reserve_state", "backward", "decline_margins", "slopes", "scores"} <= functions
    assert 0 <= metrics["mc2"] <= 1
    np.testing.assert_allclose(scores, tiny.lm().score(examples), rtol=0.02)
    assert [each[0].tokens[0] for each in paged] == [each[0].tokens[0] for each in padded]


@pytest.mark.parametrize(("room", "tried"), [(1, ["cuda"] * 3), (0, ["cuda"] * 3 + ["cpu"])])
def test_probes_that_do_not_fit_run_in_smaller_batches_and_then_on_the_cpu(room, tried, tmp_path, monkeypatch):
    config, path, modules = resolve(options={"model.dtype": "float32"}), tmp_path / "activations", list("abcd")
    rows = pa.table({"label": [True, False] * 10, "group": list(range(20)), "probed": [True] * 20})
    write_activations(path, rows, dict.fromkeys(modules, 8), [list(np.random.default_rng(0).random((4, 20, 8), "f"))])
    monkeypatch.setattr(mlp, "EPOCHS", 3)
    expected, probe, devices = probes.probe_next(path, modules, config), probes.probe, []

    def limited(features, labels, groups, options, seed, device, bfloat16):
        devices.append(device)
        if device == "cuda" and len(features) > room:
            raise torch.OutOfMemoryError
        return probe(features, labels, groups, options, seed)

    monkeypatch.setattr(probes, "probe", limited)
    monkeypatch.setattr(probes, "release_memory", lambda: None)
    monkeypatch.setattr(probes, "pick_device", lambda _: "cuda")
    assert (probes.probe_next(path, modules, config), devices) == ({"a": expected["a"]}, tried)


def test_probes_run_with_apples_limits(monkeypatch):
    monkeypatch.setattr(mlp, "EPOCHS", 3)
    features = torch.randn(2, 40, 8, generator=torch.Generator().manual_seed(0))
    inputs = (features, features[0, :, 0] > 0, features)
    with fake_devices.enabled():
        found = mlp.predict(*(each.to(FIRST) for each in inputs), 0).cpu()
    assert torch.equal(found, mlp.predict(*inputs, 0))


def test_a_checkpoint_is_converted_before_it_goes_to_apples_gpu(tmp_path, monkeypatch):
    tiny.model().bfloat16().save_pretrained(tmp_path)
    monkeypatch.setattr("ralfit.model.loading.pick_device", lambda _: "mps")
    monkeypatch.setattr(memory, "free_bytes", lambda _: [2**40])
    moves = []
    monkeypatch.setattr(transformers.LlamaForCausalLM, "to", lambda model, to: moves.append((model.dtype, to)))
    load_model(ModelConfig(name=str(tmp_path)), RuntimeConfig())
    assert moves == [(torch.float32, "mps")]


def test_what_the_allocator_has_cached_counts_as_free(monkeypatch):
    card = {"free": 1}
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (card["free"], 48))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: card.update(free=48))
    assert memory.free_bytes("cuda") == [48]


def test_an_older_gpu_gets_float16_unless_the_model_overflows_it(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "computes_bfloat16", lambda _: False)
    llama, gemma = (ModelConfig(name=str(tiny.save_model(tmp_path / kind, kind))) for kind in ("llama", "gemma2"))
    found = [pick_dtype(llama, "cuda"), pick_dtype(gemma, "cuda"), pick_dtype(llama, "cpu")]
    assert found == [torch.float16, torch.float32, torch.float32]


@pytest.mark.parametrize("size", [1e-8, 100.0])
def test_loss_scaling_keeps_gradients_that_float16_would_lose(size):
    weight = torch.ones(1, requires_grad=True)

    def backward(scale):
        weight.grad, loss = None, size * weight.half().float().sum()
        (scale * loss).backward()
        return loss.item()

    assert scaled_backward(backward, [weight], torch.float16) == pytest.approx(size)
    assert weight.grad.item() == pytest.approx(size, rel=0.01)


def test_float16_trains_the_adapter_that_float32_does(tuned, tiny_model, tmp_path):
    single, half = (
        tuned(tiny_model, tmp_path / each, {"model.dtype": each, "method.name": "lora-dpo"})
        for each in ("float32", "float16")
    )
    assert half[0].lm.engine.model.dtype == torch.float16
    updates = [
        torch.cat([value.flatten() for name, value in load_file(adapter / WEIGHTS).items() if "lora_B" in name])
        for _, _, adapter, _ in (single, half)
    ]
    assert torch.cosine_similarity(*updates, dim=0) > 0.97


def test_trl_trains_with_a_pad_token_beyond_the_embeddings(tuned, tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.add_special_tokens({"pad_token": "<beyond>"})
    assert tokenizer.pad_token_id == tiny.VOCABULARY
    tokenizer.save_pretrained(tiny.save_model(tmp_path / "model"))
    _, _, adapter, _ = tuned(tmp_path / "model", tmp_path / "out", {"train.backend": "trl"})
    assert all(value.any() for value in load_file(adapter / WEIGHTS).values())
