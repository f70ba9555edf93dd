"""What would fail only after training is refused before any weights load."""

import json

import pytest
import tiny

from ralfit.api import Tuner
from ralfit.errors import InputError
from ralfit.model import memory


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


JUDGES = {
    "RALFIT_ALLOW_PICKLE": lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
    "missing or damaged": lambda folder: cut_short(folder / "model.safetensors"),
    "no tokenizer files": lambda folder: [path.unlink() for path in folder.glob("tokenizer*")],
}


@pytest.mark.parametrize("message", JUDGES)
def test_a_judges_files_are_checked(message, tiny_model, tmp_path):
    JUDGES[message](tiny.save_model(tmp_path, "qwen2"))
    with pytest.raises(InputError, match=message):
        Tuner(tiny_model, options={"eval.judge": {"kind": "model", "truth": str(tmp_path), "asks": "true"}})


def test_a_judge_too_large_for_the_machine_is_refused_before_any_task(cli, tiny_model, tiny_data, home, monkeypatch):
    monkeypatch.setattr(memory, "total_bytes", lambda _: [2**20])
    judge = ["eval.judge.kind=model", f"eval.judge.truth={tiny_model}", f"eval.judge.info={tiny_model}"]
    outcome = cli("run", "--model", tiny_model, "--data", tiny_data, "--set", *judge)
    assert (outcome.code, "needs about" in outcome.err, list(home.glob("artifacts/*"))) == (2, True, [])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("eval.prompt=chat", "has no chat template"),
        ("train.backend=trl", "encoder-decoder"),
        ("train.trl_loss=hing", "hinge"),
        ("train.own_answers=false", "no false answers"),
    ],
)
def test_options_that_the_model_or_the_data_rule_out_start_nothing(option, message, cli, tmp_path, home):
    (tiny.save_model(model := tmp_path / "model", "t5") / "chat_template.jinja").unlink()
    rows = [{"question": each.text, "answer": each.true[0]} for each in tiny.questions()]
    (data := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    outcome = cli("run", "--model", model, "--data", data, "--set", option)
    assert (outcome.code, message in outcome.err, list(home.glob("runs/*"))) == (2, True, [])


def test_targets_that_the_model_lacks_are_refused_before_any_probe(cli, tiny_data, home, tmp_path):
    model = tiny.save_model(tmp_path / "fused", "gpt2")
    outcome = cli(
        "run", "--recipe", "likelihood", "--model", model, "--data", tiny_data, "--set", "allocate.targets=qv"
    )
    assert ("no matrix that allocate.targets=qv" in outcome.err, list(home.glob("artifacts/probe/*"))) == (True, [])
