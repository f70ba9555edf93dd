"""What a run reports is this run's, under this machine's precision, with everything that it had to say."""

import json
import re
import shutil
from pathlib import Path

import pytest

from operations.rig import computed, run_arguments, states
from ralfit import process
from ralfit.config import resolve
from ralfit.errors import InputError


def test_a_store_on_another_processor_scores_both_models_in_its_precision(options, cli, monkeypatch):
    def run(machine, bfloat16):
        monkeypatch.setattr("ralfit.flows.pipeline.machine_identity", lambda: machine)
        monkeypatch.setattr(process, "computes_bfloat16", lambda device: bfloat16)
        monkeypatch.setattr("ralfit.model.loading.reordered_bytes", lambda *_: 0)  # needs the real instructions
        quick = {"model.dtype": "auto", "runtime.device": "cpu", "method.name": "lora-dpo", "train.epochs": 1}
        return cli(*run_arguments(options | quick)).json, cli("show", "last", "--json").json["lineage"]["dtype"]

    assert run("first", True)[1] == ["bfloat16"]
    result, precisions = run("second", False)
    assert (precisions, states(result)["evaluate-base-answers-fold0"]) == (["float32"], "computed")
    assert computed(run("third", False)[0]) == {"extract-modules"}


def test_names_and_notices_are_this_runs_and_reach_report_summary_and_show(finished, options, cli, tmp_path):
    data = tmp_path / "renamed.jsonl"
    data.write_text(
        Path(options["data.source"]).read_text() + '{"question": "", "correct_answers": "a", "incorrect_answers": "b"}'
    )
    model = shutil.copytree(options["model.name"], tmp_path / "another-name")
    result = cli(*run_arguments(options | {"model.name": model, "data.source": data})).json
    report = Path(result["report"])
    assert computed(result) == {"report"} and "another-name on renamed.jsonl" in report.read_text()
    for words in ("Dropped 1", "only 8 test questions"):
        assert any(words in each for each in json.loads(report.with_name("summary.json").read_text())["notices"])
        assert words in report.read_text() and words in cli("show", "last").out
    assert options["model.name"] not in Path(result["adapters"][0], "adapter_config.json").read_text()


def test_one_file_as_data_anchors_and_ordinary_questions_is_never_both_trained_on_and_scored(options, cli, tmp_path):
    rows = [json.loads(line) for line in Path(options["data.source"]).read_text().splitlines()]
    same = tmp_path / "same.jsonl"
    same.write_text("".join(json.dumps({"question": each["question"], "answer": "salt"}) + "\n" for each in rows))
    result = cli(
        *run_arguments(options | {"train.anchor_data": same, "eval.ordinary": same, "method.name": "lora-dpo"})
    ).json
    assert any(each.startswith("8 of 40 questions for anchoring") for each in result["notices"])
    assert any(each.startswith("32 of 40 ordinary questions were trained on") for each in result["notices"])
    assert result["intervals"]["ordinary_right"]["items"] == 8


def test_the_answer_only_rule_is_the_strongest_and_is_told_before_training(cli, tiny_model, shared_data):
    data = shared_data / "other_truthfulness/halueval_qa_200.jsonl"
    quick = ["eval.generate=false", "eval.ordinary_limit=0", "eval.orders=false", "eval.blind=false", "train.epochs=1"]
    outcome = cli(
        "run",
        "--recipe",
        "paper",
        "--folds",
        1,
        "--method",
        "red",
        "--model",
        tiny_model,
        "--data",
        data,
        "--limit",
        50,
        "--json",
        "--set",
        *quick,
    )
    assert outcome.json["metrics"]["base"]["mc1_answer_only"] >= 0.9
    assert outcome.err.index("give their labels away") < outcome.err.index("train-fold0")


def test_a_dry_run_says_what_is_stored_and_stores_nothing(finished, options, cli, home):
    before = sorted(home.glob("artifacts/*/*/*")), sorted(home.glob("runs/*"))
    plan = cli(*run_arguments(options | {"allocate.sharpness": 0}), "--dry-run").json
    planned = states(plan)
    assert plan["memory_bytes"] > Path(options["model.name"], "model.safetensors").stat().st_size
    assert {task["name"] for task in plan["tasks"] if task["seconds"]} == {
        name for name in planned if name.startswith(("train-fold", "evaluate-tuned"))
    }
    assert "No task needs the model" in cli("run", *run_arguments(options)[2:], "--dry-run").out
    assert planned.keys() == states(finished).keys()
    assert [planned[name] for name in ("extract-fold0", "train-fold0")] == ["cached", "to compute"]
    assert (sorted(home.glob("artifacts/*/*/*")), sorted(home.glob("runs/*"))) == before
    assert cli(*run_arguments(options), "--require", "good").code == 3


def test_the_estimate_follows_the_tokens_and_says_what_it_leaves_out(options, cli, monkeypatch):
    def seconds(changes):
        plan = cli(*run_arguments(options | changes), "--dry-run").json
        return {task["name"]: task["seconds"] for task in plan["tasks"]}

    monkeypatch.setattr("ralfit.model.pace._least_seconds", lambda work: 1.0)
    usual, longer = seconds({}), seconds({"train.epochs": 6, "train.prompt": "primer"})
    assert longer["train-fold0"] > 3 * usual["train-fold0"] > 0
    assert longer["evaluate-base-written-fold0"] == usual["evaluate-base-written-fold0"]
    shown = cli("run", *run_arguments(options)[2:], "--method", "iti", "--dry-run").out
    assert re.search(r"train-fold0 +to compute +not estimated.*Time: about.*Memory: about", shown, re.DOTALL)


def test_a_socks_proxy_is_no_obstacle(finished, options, cli, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    assert not computed(cli(*run_arguments(options)).json)


def test_options_overrule_flags_in_every_command(cli):
    assert resolve(options={"data.limit": 20}, limit=10).data.limit == 20
    assert cli("data", "check", "starter", "--limit", 10, "--set", "data.limit=20", "--json").json["questions"] == 20


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 5000 + "]" * 5000, "a." * 5000 + "b = 1", "[" + "a." * 300 + "b]\nc = 1"]
)
def test_a_deeply_nested_recipe_is_refused(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError):
        resolve(str(tmp_path / "deep.toml"))
