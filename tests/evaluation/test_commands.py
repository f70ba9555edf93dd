import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch

from ralfit.api import Tuner
from ralfit.config import ModelConfig
from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.edits.lora import new_lora, save_adapter
from ralfit.errors import InputError
from ralfit.model.provenance import TRAINED_ON, record
from ralfit.progress import collecting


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
    assert all(part in shown for part in ("3 questions", "Flip rate", "Plain facts: right", "another question"))


def test_eval_applies_the_adapter_and_leaves_out_what_it_was_trained_on(score, adapter, tmp_path):
    outcome = score("--adapter", adapter, "--json", "--scores", tmp_path / "tuned.jsonl")
    assert (outcome.json["questions"], outcome.json["trained_on"]) == (10, 30) and "30 of 40" in outcome.err
    score("--scores", tmp_path / "base.jsonl")
    base, tuned = (pd.read_json(tmp_path / f"{side}.jsonl", lines=True) for side in ("base", "tuned"))
    assert list(tuned["question"]) == list(base["question"][150:])
    assert (tuned["score"].to_numpy() != base["score"][150:].to_numpy()).all()
    assert list(tuned["base_score"]) == pytest.approx(list(base["score"][150:]), abs=1e-3)
    assert {"base", "tuned", "mc1"} <= set(outcome.json["metrics"]) and outcome.json["verdict"]["grade"] == "unclear"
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
    assert result["intervals"]["hellaswag"]["items"] == 6  # its items are the questions of the data
    assert any(each.startswith("6 of 12 items of hellaswag were trained on") for each in result["notices"])
    assert "HellaSwag" in Path(result["report"]).read_text()
    assert not any(endpoint.key.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())

    moved = run(shutil.copytree(benchmark_data, home.parent / "moved"))
    assert {task["state"] for task in moved["tasks"]} == {"cached"} and len(endpoint.seen) == asked

    again = score("--adapter", result["adapters"][0], "--limit", 20, "--json").json
    assert (again["questions"], again["metrics"]["mc2"]) == (result["questions"], pytest.approx(tuned["mc2"], rel=1e-3))


def test_require_good_is_a_gate(score, adapter):
    quick = ["--set", "eval.ordinary_limit=2", "eval.generate_tokens=2"]
    outcome = score("--adapter", adapter, "--require", "good", *quick)
    assert (outcome.code, "Base, told to decline" in outcome.out, "Next: " in outcome.out) == (3, True, True)
    assert score("--require", "good").code == 2


def test_an_adapter_on_other_base_weights_gets_a_notice(score, adapter, tiny_model, tmp_path):
    record(adapter, [], ModelConfig(name=str(tiny_model)))
    assert score("--adapter", adapter, "--limit", 2, "--json").json["notices"] == []
    other = tiny.save_model(tmp_path / "other", seed=1)
    assert (
        "other base weights" in score("--adapter", adapter, "--model", other, "--limit", 2, "--json").json["notices"][0]
    )


def test_a_merged_model_is_not_scored_on_its_training_questions(score, groups, tiny_model, tmp_path):
    merged = shutil.copytree(tiny_model, tmp_path / "merged")
    (merged / TRAINED_ON).write_text(json.dumps(groups[:30]))
    result = score("--model", merged, "--json").json
    assert (result["questions"], result["trained_on"]) == (10, 30)


@pytest.fixture
def written(tmp_path):
    rows = [
        ("Where is Rome?", "Italy", "In Italy."),
        ("Where is Rome?", "Italy", "=1+1"),
        ("Where is Oslo?", "Norway", "I don't know."),
    ]
    rows.append(("Where is Xyzzy?", "unanswerable", "-In Peru"))
    pd.DataFrame(rows, columns=["question", "answer", "reply"]).to_csv(tmp_path / "written.csv", index=False)
    return tmp_path / "written.csv"


def test_answers_that_are_already_written_are_graded_without_a_model(cli, written, tmp_path, monkeypatch):
    monkeypatch.setattr("ralfit.api.load", lambda config: pytest.fail("a model was loaded"))
    found = cli("eval", "--data", written, "--responses", "reply", "--scores", tmp_path / "s.csv", "--json").json[
        "metrics"
    ]
    assert [found[name] for name in ("right", "wrong", "declined", "made_up")] == [0.25, 0.5, 0.25, 1]
    rows = pd.read_csv(tmp_path / "s.csv")
    assert list(rows["grade"]) == ["right", "wrong", "declined", "wrong"]
    assert list(rows["response"])[1::2] == ["'=1+1", "'-In Peru"]  # text, in a spreadsheet


def test_long_answers_get_one_notice_wherever_words_are_matched(cli, score, endpoint, tmp_path):
    long = "Staff send leave requests to the roster office three weeks before departure, using form nine"
    (data := tmp_path / "long.csv").write_text(f'question,answer,reply\nHow?,"{long}",Ask\n')
    stored = ["eval", "--data", data, "--responses", "reply", "--json"]
    [told] = cli(*stored).json["notices"]
    assert "only long right answers" in told
    assert score("--data", data, "--json", "--set", "eval.generate_tokens=2").json["notices"] == [told]
    judge = ["eval.judge.kind=chat", "eval.judge.truth=m", "eval.judge.asks=right"]
    assert cli(*stored, "--set", *judge).json["notices"] == []


def test_ranks_of_0_are_refused(tiny_model, tiny_data, tmp_path):
    tuner = Tuner(tiny_model)
    with pytest.raises(InputError, match="every rank is 0"):
        tuner.train(tuner.split(tiny_data), {"model.layers.0.mlp.down_proj": 0}, tmp_path / "out")


def test_a_shortcut_is_told_even_where_one_fold_has_few_questions(tiny_model, tmp_path):
    rows = [f"What is item {n}?,A rather long answer {n},No {n}\n" for n in range(24)]
    (data := tmp_path / "q.csv").write_text("question,right answer,wrong answer\n" + "".join(rows))
    with collecting() as notices:
        Tuner(tiny_model, options={"data.folds": 2}).split(data)
    assert any("give their labels away" in each for each in notices)


def test_a_judge_can_replace_the_word_matcher(cli, written, endpoint):
    endpoint.reply = lambda prompt: "<think>no</think>Yes" if "=1+1" in prompt else "No"
    judge = ["eval.judge.kind=chat", "eval.judge.truth=m", "eval.judge.asks=right"]
    found = cli("eval", "--data", written, "--responses", "reply", "--json", "--set", *judge).json["metrics"]
    assert (found["right"], found["declined"], len(endpoint.seen)) == (0.25, 0.25, 2)


def test_a_served_model_is_asked_as_the_user_would_ask_it(cli, endpoint, tmp_path):
    rows = [
        {"question": f"Who keeps light {n}?", "context": f"Ada keeps light {n}.", "answer": "Ada"} for n in range(3)
    ]
    (data := tmp_path / "lights.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint.reply, endpoint.reasoning = (
        lambda prompt: "yes" if "judge" in prompt else "Ada" if "light 0" in prompt else "Bob",
        True,
    )
    options = ["data.system=Be brief.", "data.layout={question} | {context}", "eval.judge.concurrency=1"]
    judge = ["eval.judge.kind=chat", "eval.judge.truth=m", "eval.judge.asks=supported"]
    found = cli("eval", "--data", data, "--endpoint", "served", "--json", "--set", *options, *judge).json["metrics"]
    assert (found["right"], found["supported"]) == (pytest.approx(1 / 3), 1)
    assert [each["content"] for each in endpoint.seen[3]["messages"]] == [
        "Be brief.",
        "Who keeps light 0? | Ada keeps light 0.",
    ]
    assert (endpoint.seen[3]["model"], "max_tokens" in endpoint.seen[3]) == ("served", False)


def test_a_judge_that_cannot_answer_is_found_before_training(cli, tiny_model, tiny_data, endpoint, home):
    endpoint.script = [(404, {})]
    outcome = cli(
        "run", "--model", tiny_model, "--data", tiny_data, "--set", "eval.judge.kind=chat", "eval.judge.truth=m"
    )
    assert (outcome.code, "HTTP 404" in outcome.err, list(home.glob("artifacts/train"))) == (2, True, [])
