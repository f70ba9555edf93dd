"""What an export writes, replaces and gives away."""

import json
import os
import shlex
import stat

import pytest
import tiny
import torch
import transformers
from peft import PeftModel
from safetensors.torch import load_file

from ralfit.edits.lora import loaded
from ralfit.errors import InputError
from ralfit.model.loading import load_model
from ralfit.shipping.destination import files_in
from ralfit.shipping.formats import FORMATS
from shipping.exports import FACTS, Trained

MINE = {
    ".git/HEAD": "ref",
    ".gitattributes": "lfs",
    "notes.md": "mine",
    "results/config.json": "{}",
    "tokenizer.txt": "",
}


@pytest.fixture(scope="module")
def trained(tiny_model, tmp_path_factory):
    return Trained(tiny_model, tmp_path_factory.mktemp("adapter"))


def add(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


@pytest.mark.parametrize("listed", [True, False])
def test_overwriting_replaces_only_the_earlier_exports_files(trained, tmp_path, listed):
    out = tmp_path / "out"
    add(out, {".git/HEAD": "ref"})
    trained.export("merged", out)
    add(out, MINE)
    for format in ("peft", "gguf"):
        if not listed:  # as version 0.1 wrote it
            marker = json.loads((out / "ralfit.json").read_text())
            del marker["files"]
            (out / "ralfit.json").write_text(json.dumps(marker))
        written = trained.export(format, out, overwrite=True)["files"]
        assert files_in(out) == sorted([*MINE, *written])
    assert written == ["Modelfile", "README.md", "adapter.gguf", "ralfit.json", "trained_on.json"]
    assert {name: (out / name).read_text() for name in MINE} == MINE


def test_a_users_file_in_the_way_stops_the_export(trained, tmp_path):
    trained.export("peft", tmp_path / "out")
    add(tmp_path / "out", {"Modelfile": "mine"})
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match="Modelfile is not ralfit's"):
        trained.export("gguf", tmp_path / "out", overwrite=True)
    assert contents(tmp_path / "out") == before


def test_a_marker_cannot_name_files_outside_its_folder(trained, tmp_path):
    add(tmp_path, {"notes": "mine", "out/ralfit.json": json.dumps({"format": "peft", "files": ["../notes"]})})
    trained.export("peft", tmp_path / "out", overwrite=True)
    assert (tmp_path / "notes").read_text() == "mine"
    add(tmp_path, {"out/ralfit.json": "{"})
    with pytest.raises(InputError, match="is damaged"):
        trained.export("peft", tmp_path / "out", overwrite=True)


def test_a_merged_model_can_be_tuned_again_but_not_overwritten(trained, tmp_path):
    trained.export("merged", tmp_path / "first")
    again = Trained(tmp_path / "first", tmp_path / "again")
    with pytest.raises(InputError, match="this run's base model"):
        again.export("peft", tmp_path / "first", overwrite=True)
    again.export("merged", tmp_path / "second")
    assert json.loads((tmp_path / "second/trained_on.json").read_text()) == sorted([trained.adapter.name, "again"])


@pytest.mark.parametrize("format", FORMATS)
def test_files_have_the_umasks_mode_and_name_no_folder(format, tmp_path):
    model, anchors = tiny.save_model(tmp_path / "secret/model"), tmp_path / "secret/anchors.jsonl"
    trained = Trained(model, tmp_path / "adapter", **{"train.anchor_data": str(anchors)})
    facts = FACTS | {"notices": [f"3 rows of {anchors} were dropped."]}
    earlier = os.umask(0o027)
    try:
        summary = trained.export(format, out := tmp_path / "secret/out", facts=facts, context="A private passage")
    finally:
        os.umask(earlier)
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.iterdir()} == {0o640}
    assert stat.S_IMODE(out.stat().st_mode) == 0o750
    assert [name for name, data in contents(out).items() if b"secret" in data or b"A private" in data] == []
    assert str(out) in summary["serve"]
    card = (out / "README.md").read_text()
    assert "3 rows of anchors.jsonl were dropped." in card
    assert "<turn>user\n{context}\n\n{question}<end>\n<turn>assistant" in card


def test_the_card_shows_a_plain_prompt_and_the_system_prompt(tiny_model, tmp_path):
    trained = Trained(tiny_model, tmp_path / "adapter", **{"train.prompt": "qa"})
    trained.export("portable", tmp_path / "out", system="Never write ``` here.")
    card = (tmp_path / "out/README.md").read_text()
    assert "````\nNever write ``` here.\n\nQ: {question}\nA:\n````" in card
    assert "not a chat template" in card


def test_gguf_is_refused_for_a_family_that_it_would_get_wrong(tmp_path):
    trained = Trained(tiny.save_model(tmp_path / "model", "gpt2"), tmp_path / "adapter")
    with pytest.raises(InputError, match=r"no GGUF adapter for a gpt2 model.*--format merged"):
        trained.export("gguf", tmp_path / "out")
    assert not (tmp_path / "out").exists()


TEXT = tiny.ARCHITECTURES["qwen3"] | {"vocab_size": tiny.VOCABULARY, "initializer_range": 0.2}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8, "linear_value_head_dim": 8}
WRAPPERS = {
    "qwen3_5": (TEXT | HYBRID, {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}),
    "gemma3": (TEXT, VISION | {"image_size": 32, "patch_size": 2}),
    "gemma4": (TEXT | {"vocab_size_per_layer_input": tiny.VOCABULARY, "global_head_dim": 8}, VISION),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_wrapper_model_keeps_its_checkpoints_names_and_files(kind, tmp_path):
    text, vision = WRAPPERS[kind]
    whole, base = transformers.AutoModelForImageTextToText, tmp_path / "base"
    torch.manual_seed(0)
    whole.from_config(transformers.AutoConfig.for_model(kind, text_config=text, vision_config=vision)).save_pretrained(
        base
    )
    tiny.tokenizer().save_pretrained(base)
    add(base, {"preprocessor_config.json": "{}", "processor_config.json": "{}"})
    trained = Trained(base, tmp_path / "adapter")

    @torch.no_grad()
    def logits(model):
        return model(input_ids=torch.arange(5, 25)[None]).logits

    with loaded(model := load_model(trained.config.model, trained.config.runtime), trained.adapter):
        expected = logits(model)
    assert (expected - logits(model)).abs().max() > 0.1

    for format in ("peft", "portable"):
        trained.export(format, tmp_path / format)
        assert all(".language_model." in key for key in load_file(tmp_path / format / "adapter_model.safetensors"))
        served = PeftModel.from_pretrained(whole.from_pretrained(base), tmp_path / format)
        torch.testing.assert_close(logits(served), expected, atol=1e-3, rtol=0)

    trained.export("merged", merged := tmp_path / "merged")
    assert set(files_in(base)) <= set(files_in(merged))
    assert load_file(merged / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()
    torch.testing.assert_close(logits(whole.from_pretrained(merged)), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("kind", "format"), [("llama", "peft"), ("t5", "portable"), ("t5", "merged")])
def test_the_printed_python_loads_the_export(kind, format, tmp_path):
    trained = Trained(
        tiny.save_model(tmp_path / 'it\'s "a" model', kind), tmp_path / "adapter", **{"train.prompt": "qa"}
    )
    exec(shlex.split(trained.export(format, tmp_path / "my $out")["serve"])[-1], names := {})
    assert isinstance(names["model"], transformers.PreTrainedModel if format == "merged" else PeftModel)
