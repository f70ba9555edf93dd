"""`--adapter`: training goes on from an earlier adapter."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file

from operations.rig import run_arguments, states
from ralfit.api import Tuner
from ralfit.edits.factors import FRESH_NORM, read_factors
from ralfit.edits.lora import WEIGHTS
from ralfit.model.provenance import trained_links

STILL = {"train.learning_rate": 1e-8, "train.epochs": 1, "train.sft_epochs": 1, "train.select": "last"}


def factors(adapter):
    return read_factors(tiny.model(), Path(adapter))


def assert_starts_with(new, old):
    assert new.keys() == old.keys()
    for name, (down, up) in old.items():
        torch.testing.assert_close(new[name].up[:, : len(down)] @ new[name].down[: len(down)], up @ down)


def test_a_run_goes_on_from_another_and_is_not_scored_on_what_that_one_saw(finished, options, cli, home):
    source = home / "artifacts/train" / Path(*Path(finished["adapters"][0]).parts[-3:])
    rest = {key: value for key, value in options.items() if key != "model.name"}  # the run names its model
    result = cli(*run_arguments(rest | STILL | {"seed": 1, "train.lora_scale": 0.5}), "--adapter", "last").json
    assert_starts_with(factors(result["adapters"][0]), factors(source))
    assert "allocate-fold0" not in states(result)
    assert 0 < result["questions"] < finished["questions"]
    assert any("the adapter was trained on them" in each for each in result["notices"])
    assert trained_links(Path(result["adapters"][0])) > trained_links(source)


def test_an_adapter_counts_by_its_bytes(finished, options, cli, tmp_path):
    def state(folder):
        return states(cli(*run_arguments(options | STILL), "--adapter", folder, "--dry-run").json)["train-fold0"]

    first, moved = (shutil.copytree(finished["adapters"][0], tmp_path / name) for name in ("first", "moved"))
    assert cli(*run_arguments(options | STILL), "--adapter", first).code == 0
    assert state(moved) == "cached"
    save_file({name: 2 * each for name, each in load_file(first / WEIGHTS).items()}, moved / WEIGHTS)
    assert state(moved) == "to compute"


def test_written_answers_keep_the_old_balance_trainable_and_get_a_new_one(tiny_model, tmp_path):
    rows = [{"question": each.text, "answer": each.true[0]} for each in tiny.questions(30)]
    quick = {"model.dtype": "float32", "eval.generate_tokens": 4, "train.sft_epochs": 1}
    first = Tuner(tiny_model, options=quick)
    old = first.train(first.split(rows), first.allocate(), tmp_path / "old")
    portable = tmp_path / "portable"
    first.export(old, portable)
    second = Tuner(tiny_model, options=quick | STILL, adapter=portable)
    new = factors(second.train(second.split(rows), {}, tmp_path / "new"))
    assert_starts_with(new, old := factors(old))
    assert sorted(len(new[name].down) - len(old[name].down) for name in old)[-2:] == [0, 1]
    assert all(new[name].down[: len(old[name].down)].norm(dim=1).min() > 0.99 * FRESH_NORM for name in old)


@pytest.mark.parametrize(
    ("extra", "arguments", "words"),
    [
        ({}, ["--method", "iti"], "iti cannot continue"),
        ({"x.lora_magnitude_vector": torch.ones(1)}, [], "not a plain LoRA"),
        ({}, ["--adapter", "nowhere"], "no adapter folder"),
    ],
)
def test_what_cannot_be_continued_is_refused_before_any_work(tmp_path, options, cli, home, extra, arguments, words):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    save_file({"x.lora_A.weight": torch.ones(1)} | extra, tmp_path / WEIGHTS)
    done = cli(*run_arguments(options), "--adapter", tmp_path, *arguments)
    assert (done.code, words in done.err, list(home.glob("runs/*"))) == (2, True, [])
