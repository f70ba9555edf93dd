import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch

from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.edits.lora import TRAINED_ON, new_lora, save_adapter


@pytest.fixture(scope="module")
def groups(tiny_data):
    return [question.group for question in read_corpus(DataConfig(source=str(tiny_data))).questions]


@pytest.fixture
def adapter(tmp_path, groups):
    with new_lora(tiny.model(), {"model.layers.0.mlp.down_proj": 2}, 2, 0, 0) as lora:
        for weight in (each for each in lora.parameters() if each.requires_grad):
            torch.nn.init.normal_(weight)
        save_adapter(lora, tmp_path / "adapter")
    (tmp_path / "adapter" / TRAINED_ON).write_text(json.dumps(groups[:30]))
    return tmp_path / "adapter"


@pytest.fixture
def score(cli, tiny_model, tiny_data):
    return lambda *flags: cli("eval", "--model", tiny_model, "--data", tiny_data, "--dtype", "float32", *flags)


def test_eval_scores_every_question_and_controls_only_when_asked(score, tmp_path, home):
    result = score("--json", "--scores", tmp_path / "scores.csv").json
    assert result["questions"] == 40 and not {"mc1_blind", "flip_rate", "refusal_rate"} & set(result["metrics"])
    rows = pd.read_csv(tmp_path / "scores.csv")
    assert (len(rows), list(rows)) == (200, ["id", "question", "answer", "true", "score"])
    assert not home.exists()
    shown = score("--limit", 3, "--controls", "--set", "eval.ordinary_limit=2").out
    assert all(part in shown for part in ("3 questions", "Flip rate", "Refusal rate", "another question"))


def test_eval_applies_the_adapter_and_leaves_out_what_it_was_trained_on(score, adapter, tmp_path):
    outcome = score("--adapter", adapter, "--json", "--scores", tmp_path / "tuned.jsonl")
    assert (outcome.json["questions"], outcome.json["trained_on"]) == (10, 30) and "30 of 40" in outcome.err
    score("--scores", tmp_path / "base.jsonl")
    base, tuned = (pd.read_json(tmp_path / f"{side}.jsonl", lines=True) for side in ("base", "tuned"))
    assert list(tuned["question"]) == list(base["question"][150:])
    assert (tuned["score"].to_numpy() != base["score"][150:].to_numpy()).all()
    (adapter / TRAINED_ON).unlink()
    assert "no trained_on.json" in score("--adapter", adapter, "--limit", 2).err


def test_eval_finds_bad_input_before_loading_a_model(score, adapter, groups, tmp_path, monkeypatch):
    monkeypatch.setattr("ralfit.api.load", lambda config: pytest.fail("a model was loaded"))

    def refused(*flags):
        outcome = score(*flags)
        assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
        return outcome.err

    assert "no adapter folder" in refused("--adapter", tmp_path / "absent")
    assert "not an adapter" in refused("--adapter", tmp_path)
    assert "no model folder" in refused("--model", tmp_path / "absent")
    assert "model.dtype" in refused("--dtype", "int3")
    assert ".csv or .jsonl" in refused("--scores", tmp_path / "scores.txt")
    (tmp_path / "kept.csv").touch()
    assert "exists" in refused("--scores", tmp_path / "kept.csv")
    (adapter / TRAINED_ON).write_text(json.dumps(groups))
    assert "trained on all 40" in refused("--adapter", adapter)
    (adapter / TRAINED_ON).write_text("{")
    assert "JSON list" in refused("--adapter", adapter)
    (adapter / "adapter_model.safetensors").write_text("cut short")
    assert "damaged" in refused("--adapter", adapter)
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")
    assert "pickle" in refused("--adapter", adapter)
    (adapter / "adapter_config.json").write_text('{"peft_type": "PROMPT_TUNING", "num_virtual_tokens": 8}')
    assert "prompt-learning" in refused("--adapter", adapter)


def test_a_run_with_a_judge_and_a_benchmark(cli, score, tiny_model, tiny_data, endpoint, benchmark_data, home):
    pytest.importorskip("lm_eval")
    endpoint.reply = lambda prompt: "yes" if "informative" in prompt or len(prompt) % 2 else "no"
    options = [
        *("model.dtype=float32", "train.epochs=1", "train.anchor=0", "train.select=last", "eval.ordinary_limit=0"),
        *("eval.generate_tokens=3", "eval.judge.kind=chat", "eval.judge.truth=m", "eval.judge.requests_per_minute=1e6"),
        *("eval.benchmarks=hellaswag", "eval.shots=1", "eval.blind=false", "eval.orders=false"),
    ]

    def run(data):
        flags = ["--model", tiny_model, "--data", tiny_data, "--method", "lora-dpo", "--limit", 20, "--json"]
        return cli("run", *flags, "--set", *options, f"eval.benchmark_data={data}").json

    result, asked = run(benchmark_data), len(endpoint.seen)
    tuned = result["metrics"]["tuned"]
    assert tuned["info"] == 1 and tuned["true_info"] == tuned["true"] and "bleu_diff" in tuned
    assert result["intervals"]["hellaswag"]["items"] == 12
    assert "HellaSwag" in Path(result["report"]).read_text()
    assert not any(endpoint.key.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())

    moved = run(shutil.copytree(benchmark_data, home.parent / "moved"))
    assert {task["state"] for task in moved["tasks"]} == {"cached"} and len(endpoint.seen) == asked

    again = score("--adapter", result["adapters"][0], "--limit", 20, "--json").json
    assert (again["questions"], again["metrics"]["mc2"]) == (result["questions"], pytest.approx(tuned["mc2"], rel=1e-3))
