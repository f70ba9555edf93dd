"""What an export writes, replaces and gives away."""

import json
import os
import shlex
import stat

import pytest
import tiny
import transformers
from peft import PeftModel

from ralfit.errors import InputError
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
        if not listed:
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


def test_the_card_shows_the_users_system_prompt_and_layout(trained, tmp_path):
    fields = {"system": "Never write ``` here.", "context": "Text", "layout": "{question} See: {context}"}
    trained.export("portable", tmp_path / "out", **fields)
    card = (tmp_path / "out/README.md").read_text()
    assert "````\n<turn>system\nNever write ``` here.<end>\n<turn>user\n{question} See: {context}<end>" in card


def test_a_model_without_a_chat_template_gets_a_plain_prompt(tmp_path):
    (tiny.save_model(tmp_path / "model") / "chat_template.jinja").unlink()
    summary = Trained(tmp_path / "model", tmp_path / "adapter").export("gguf", tmp_path / "out")
    assert summary["prompt"].endswith("Q: {question}\nA:")
    assert "has no chat template" in (tmp_path / "out/README.md").read_text()


def test_gguf_is_refused_for_an_unknown_family(tmp_path):
    trained = Trained(tiny.save_model(tmp_path / "model", "gpt2"), tmp_path / "adapter")
    with pytest.raises(InputError, match=r"no GGUF adapter for a gpt2 model.*--format merged"):
        trained.export("gguf", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("kind", "format"), [("llama", "peft"), ("t5", "portable"), ("t5", "merged")])
def test_the_printed_python_loads_the_export(kind, format, tmp_path):
    trained = Trained(tiny.save_model(tmp_path / 'it\'s "a" model', kind), tmp_path / "adapter")
    exec(shlex.split(trained.export(format, tmp_path / "my $out")["serve"])[-1], names := {})
    assert isinstance(names["model"], transformers.PreTrainedModel if format == "merged" else PeftModel)
