import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import tiny
import torch

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.engine.packing import Tree
from ralfit.model.loading import load_engine
from ralfit.shipping import export, formats
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

QUICK = ["model.dtype=float32", "train.epochs=2", "eval.ordinary_limit=4", "probe.kind=logistic"]


@pytest.fixture
def run(cli, tiny_model, tiny_data):
    def start(*more, model=tiny_model):
        return cli(
            "run", "--recipe", "paper", "--model", model, "--data", tiny_data, "--json", "--set", *QUICK, *more
        ).json

    return start


def test_every_format_gives_the_trained_logits_without_ralfit(cli, run, tiny_model, tmp_path, monkeypatch):
    result = run("data.folds=1", "allocate.sharpness=6", "train.learning_rate=0.01")
    assert len(set(result["ranks"][0].values())) > 1
    for name in formats.FORMATS:
        summary = cli("export", "last", "--format", name, "--out", tmp_path / name, "--json").json
        assert (summary["refit"], summary["metrics"]) == (False, result["metrics"])
    script = [sys.executable, Path(__file__).with_name("reload.py"), tiny_model, result["adapters"][0], tmp_path]
    errors = json.loads(subprocess.run(script, check=True, stdout=subprocess.PIPE).stdout)
    assert errors.pop("base") > 0.1
    assert max(errors.values()) < export.FLOAT32_TOLERANCE
    card = (tmp_path / "portable" / "README.md").read_text()
    assert result["verdict"]["grade"] in card
    assert "--max-lora-rank" in card
    assert str(tiny_model) not in card

    answers = cli("ask", "last", "Why [bold]salt[/]?", "--json").json["answers"]
    assert answers[0]["question"] == "Why [bold]salt[/]?"
    assert answers[0]["base"] != answers[0]["tuned"]
    assert "[bold]salt[/]" in cli("ask", "last", "[bold]salt[/]").out

    generate = Mock(return_value=["an answer"])
    monkeypatch.setattr("ralfit.model.language_model.LanguageModel.generate", generate)
    (tmp_path / "passage.txt").write_text("Salt is white.")
    for context in ("Salt is white.", tmp_path / "passage.txt"):
        assert cli("ask", "last", "Why?", "--context", context, "--system", "Be brief.").code == 0
        assert re.search("system\nBe brief.*Salt is white.*Why", generate.call_args.args[0][0].prompt, re.DOTALL)


def test_a_cross_validated_run_is_refitted_once_on_all_questions(cli, run, tmp_path, tiny_model, tiny_data):
    result = run()
    out = tmp_path / "out"
    summary = cli("export", result["run"], "--out", out, "--json").json
    assert (summary["refit"], summary["metrics"]) == (True, result["metrics"])
    assert len(json.loads((out / "trained_on.json").read_text())) == 40
    assert "cross-validated" in (out / "README.md").read_text()
    assert "trained on all 40" in cli("eval", "--model", tiny_model, "--adapter", out, "--data", tiny_data).err

    assert cli("export", "last", "--out", out).code == 2
    assert cli("export", "last", "--out", out, "--overwrite").code == 0
    runs = Runs(Store())
    assert {task.state for task in runs.tasks(runs.all()[-1].id)} == {"cached"}
    assert [each["run"] for each in cli("runs", "--json").json["runs"]] == [result["run"]]


def test_a_bad_export_replaces_nothing(cli, run, tmp_path, tiny_model, monkeypatch):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    run("data.folds=1", model=model)
    refused = cli("export", "last", "--out", model, "--overwrite")
    assert (refused.code, (model / "config.json").exists()) == (2, True)

    unchanged = formats.FORMATS["merged"]._replace(write=lambda source, out: source.model.save_pretrained(out))
    monkeypatch.setitem(formats.FORMATS, "merged", unchanged)
    assert "nothing was written" in cli("export", "last", "--format", "merged", "--out", tmp_path / "new" / "out").err
    assert not any((tmp_path / "new").iterdir())

    tiny.save_model(model, seed=1)
    assert "has changed" in cli("ask", "last", "Why?").err


def test_a_4_bit_run_completes(run, tmp_path):
    pytest.importorskip("bitsandbytes")
    model = tiny.save_model(tmp_path / "wide", hidden_size=64, intermediate_size=128)
    result = run("data.folds=1", "model.quantize=4bit", "model.dtype=auto", "train.learning_rate=0.01", model=model)
    assert result["metrics"]["tuned"]["pair_neutral"] > result["metrics"]["base"]["pair_neutral"]


def test_gradients_pass_through_4_bit_layers(tmp_path):
    pytest.importorskip("bitsandbytes")
    folder = tiny.save_model(tmp_path / "wide", hidden_size=64, intermediate_size=128, initializer_range=0.05)
    gradients = []
    for quantize in ("none", "4bit"):
        engine = load_engine(ModelConfig(name=str(folder), quantize=quantize), RuntimeConfig())
        table = engine.model.get_input_embeddings().weight.requires_grad_()
        engine.predict([Tree((5, 6, 7, 8), ((9, 10), (11, 12)))]).sums().sum().backward()
        gradients.append(table.grad[5].float())  # the first token reaches the loss only through attention
    assert torch.cosine_similarity(*gradients, dim=0) > 0.8


def test_a_gated_model_gives_one_line_on_how_to_get_access(cli, monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=GatedRepoError("403", response=Mock())))
    refused = cli("run", "--model", "owner/gated")
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert "ask for access at https://huggingface.co/owner/gated" in refused.err
