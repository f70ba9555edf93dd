import json
import subprocess
import sys
from contextlib import nullcontext

import httpx
import huggingface_hub
import pytest
import sentencepiece
import tiny
import torch
import transformers
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.torch import load_file, save_file

from ralfit.config import ModelConfig, RuntimeConfig, resolve
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.model import source
from ralfit.model.loading import load_encoder, load_model
from ralfit.model.preparation import fitting

TOKENS = torch.arange(5, 25)[None]


def config_of(folder, **options):
    return ModelConfig(name=str(folder), **{"dtype": "float32"} | options)


def load(folder, **options):
    return load_model(config_of(folder, **options), RuntimeConfig(device="cpu"))


def update(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_tunable(tuned, folder, merges=True, dtype="float32"):
    """Each export reloads what it wrote, and compares it with the trained model."""
    tuner, split, adapter, metrics = tuned(folder, folder / "out", {"model.dtype": dtype})
    assert abs(metrics["mc2"] - tuner.evaluate(split.test)["mc2"]) > 0
    for format in ("peft", "portable", "gguf", "merged"):
        with nullcontext() if merges or format != "merged" else pytest.raises(InputError, match="cannot be merged"):
            assert tuner.export(adapter, folder / format, format)["check"]["share_of_effect"] < 0.01


def store_as_fp8(folder, block):
    """Returns the weights that the checkpoint stands for."""
    weights = load_file(folder / "model.safetensors")
    stored = dict(weights)
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        rows, columns = weights[name].shape
        scale = (torch.rand(rows // block, columns // block) + 1) / 300 if block else torch.tensor(1 / 256)
        spread = scale.repeat_interleave(block, 0).repeat_interleave(block, 1) if block else scale
        stored[name], stored[f"{name}_scale_inv"] = (weights[name] / spread).to(torch.float8_e4m3fn), scale
        weights[name] = stored[name].float() * spread
    save_file(stored, folder / "model.safetensors")
    return weights


@pytest.mark.parametrize("block", [16, None])
def test_fp8_weights_get_their_scales(tmp_path, block, tuned):
    expected = store_as_fp8(tiny.save_model(tmp_path), block)
    with pytest.raises(InputError, match="scales cannot be applied"):
        load(tmp_path)
    settings = {"quant_method": "fp8", "weight_block_size": block and [block, block], "activation_scheme": "dynamic"}
    update(tmp_path / "config.json", quantization_config=settings)
    torch.testing.assert_close(dict(load(tmp_path).state_dict()), expected)
    assert_tunable(tuned, tmp_path)


def test_mxfp4_experts_are_expanded(tmp_path, tuned):
    sizes = {"intermediate_size": 32, "head_dim": 8, "num_local_experts": 2, "num_experts_per_tok": 1}
    tiny.save_model(tmp_path, "gpt_oss", **sizes)
    stored, expected = load_file(tmp_path / "model.safetensors"), {}
    levels = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for name in [name for name in stored if name.endswith(("gate_up_proj", "down_proj"))]:
        codes = torch.randint(16, stored.pop(name).mT.shape)
        expected[name] = torch.cat([levels, -levels])[codes].mT / 16
        stored[f"{name}_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).byte()[:, :, None]
        stored[f"{name}_scales"] = torch.full((*codes.shape[:2], 1), 127 - 4).byte()
    save_file(stored, tmp_path / "model.safetensors")
    update(tmp_path / "config.json", quantization_config={"quant_method": "mxfp4"})
    model = load(tmp_path)
    torch.testing.assert_close({name: model.state_dict()[name] for name in expected}, expected)
    assert_tunable(tuned, tmp_path)


def test_a_4bit_checkpoint_equals_quantising_on_load(tmp_path, tuned):
    pytest.importorskip("bitsandbytes")
    model = load(tiny.save_model(tmp_path / "whole", hidden_size=64, intermediate_size=64), quantize="4bit")
    model.save_pretrained(tmp_path / "small")
    torch.testing.assert_close(load(tmp_path / "small")(TOKENS).logits, model(TOKENS).logits)
    tiny.tokenizer().save_pretrained(tmp_path / "small")
    assert_tunable(tuned, tmp_path / "small", merges=False, dtype="bfloat16")


def test_an_8bit_checkpoint_is_close_to_its_original(tmp_path, tuned):
    pytest.importorskip("bitsandbytes")
    whole = tiny.save_model(tmp_path / "whole")
    in_8_bits = transformers.BitsAndBytesConfig(load_in_8bit=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(whole, quantization_config=in_8_bits, device_map="cpu")
    model.save_pretrained(small := tmp_path / "small")
    tiny.tokenizer().save_pretrained(small)
    assert (load(small)(TOKENS).logits - load(whole)(TOKENS).logits).abs().mean() < 0.1
    assert_tunable(tuned, small, merges=False)


def test_a_tokenizer_may_be_a_sentencepiece_model_alone(tmp_path):
    tiny.model().save_pretrained(tmp_path)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([question.text for question in tiny.questions()]),
        model_prefix=tmp_path / "tokenizer",
        **{"vocab_size": 330, "model_type": "bpe", "byte_fallback": True, "minloglevel": 2},
    )
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    encoder = load_encoder(config_of(tmp_path))
    plain, marked = encoder.encode(["Why red stone?", "Why </s> red?"])
    assert list(plain) == sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(
        "Why red stone?"
    )
    assert encoder.decode(marked) == "Why </s> red?"


@pytest.mark.parametrize(("file", "message"), [("adapter_config.json", "is an adapter"), ("q4.gguf", "is in GGUF")])
def test_what_is_not_a_model_is_named(tmp_path, monkeypatch, file, message):
    def no_such_file(*_, **__):
        raise RemoteEntryNotFoundError("", response=httpx.Response(404, request=httpx.Request("GET", "/")))

    (tmp_path / file).touch()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", no_such_file)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: ["README.md", file])
    for name in (tmp_path, tmp_path / file, "someone/something"):
        with pytest.raises(InputError, match=message):
            source.model_folder(config_of(name))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub whose branch is at `hub["commit"]`, with the settings `hub["config"]`, and which serves nothing else."""
    state = {"commit": "a" * 40, "config": {}}

    def download(name, file, revision):
        folder = tmp_path / (revision if len(revision or "") == 40 else state["commit"])
        folder.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(state["config"]))
        return str(folder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda *_, **__: download("", "config.json", "0" * 40)
    )
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: pytest.fail("downloaded"))
    return state


@pytest.mark.parametrize(
    "settings",
    [
        *({"quantization_config": {"quant_method": each}} for each in ("awq", "gptq", "compressed-tensors")),
        {"text_config": {"quantization_config": {"quant_method": "awq"}}},
        {"quantization": {"bits": 4}},
    ],
)
def test_what_cannot_be_tuned_is_refused_before_the_download(hub, settings):
    hub["config"] = settings
    with pytest.raises(InputError, match=r"quantised with (awq|gptq|compressed-tensors|MLX).*made from"):
        source.model_folder(ModelConfig(name="a/b"))


def test_a_named_branch_follows_the_hub(hub):
    branch = ModelConfig(name="a/b", revision="main")
    fixed = source.pinned(branch)
    hub["commit"] = "b" * 40
    commits = [source.hub_snapshot(each).name[0] for each in (branch, fixed, ModelConfig(name="a/b"))]
    assert commits == ["b", "a", "0"]


def test_a_named_branch_works_offline_and_without_torch(monkeypatch):
    commit = source.model_folder(ModelConfig(name=tiny.SMOL, revision="main"), weights=False).name
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import sys; from ralfit.config import ModelConfig; from ralfit.model import source, sites;"
        f"config = ModelConfig(name={tiny.SMOL!r}, revision='main');"
        "print(source.pinned(config).revision, source.has_chat_template(config), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [commit, "True", "False"]


def test_the_template_and_end_tokens_are_read_without_weights(tmp_path):
    config = config_of(tiny.save_model(tmp_path, eos_token_id=[2, 7]))
    (tmp_path / "model.safetensors").unlink()
    assert load_encoder(config).end_tokens == {2, 7}
    (tmp_path / "chat_template.jinja").unlink()
    assert not source.has_chat_template(config)
    strict = "{% if messages[0].role == 'assistant' %}{{ raise_exception('the user starts') }}{% endif %}" + tiny.CHAT
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": strict}))
    assert source.has_chat_template(config)
    settings = resolve(model=tmp_path)
    assert fitting(tiny.questions(2), settings) == tiny.questions(2)
    with pytest.raises(InputError, match="the user starts"):
        fitting([Question("q", "q", "Why?", (), (), history=(("assistant", "Hi"),))], settings)
