import json
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from ralfit.config import resolve
from ralfit.config.studies import DiffusionConfig
from ralfit.data.question import Question
from ralfit.edits.policy import applied
from ralfit.errors import InputError
from ralfit.methods.job import Job
from ralfit.thesis.diffusion.adapters import collect, flat, write_adapter
from ralfit.thesis.diffusion.autoencoder import train_autoencoder
from ralfit.thesis.diffusion.conditions import build_conditions
from ralfit.thesis.diffusion.denoiser import train_denoiser
from ralfit.thesis.diffusion.embedding import embed
from ralfit.thesis.diffusion.generation import distances, generate
from ralfit.thesis.diffusion.rows import ROWS


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.booleans(), st.integers(24, 90), st.integers(0, 2**31 - 1))
def test_conditions_keep_their_ratio_and_train_on_no_test_question(binary, count, seed):
    options = ("true", "false") if binary else ("red", "green", "blue")
    keys = [options[n % 3 % len(options)] for n in range(count)]
    questions = [
        Question(f"q{n}", f"q{n}", f"{n}?", (key,), tuple(x for x in options if x != key), options=options)
        for n, key in enumerate(keys)
    ]
    conditions = build_conditions(questions, seed, DiffusionConfig())
    trained, tested = ({item.group for each in conditions for item in getattr(each, x)} for x in ("train", "test"))
    assert not trained & tested
    for each in conditions:
        firsts = sum(item.answer == item.options[0] for item in each.train)
        assert abs(firsts - len(each.train) * int(each.name.split("-")[1]) / 100) <= 0.5
    seen = {part for each in conditions if not each.held_out for part in each.name.split("-")}
    held_out = {part for each in conditions if each.held_out for part in each.name.split("-")}
    assert held_out and held_out <= seen


def test_too_few_questions_are_refused():
    with pytest.raises(InputError, match="needs 16 distinct questions"):
        build_conditions(tiny.questions(15), 0, DiffusionConfig())


def test_the_generator_follows_its_condition():
    torch.manual_seed(0)
    checkpoints = 3 + torch.randn(4, 1, 101) + 0.02 * torch.randn(4, 3, 101)
    examples = torch.randn(4, 1, 12) + 0.1 * torch.randn(4, 5, 12)
    autoencoder = train_autoencoder(checkpoints.flatten(0, 1), [60, 41], latent=8, steps=200, seed=0)
    denoiser = train_denoiser(torch.stack(list(map(autoencoder.encode, checkpoints))), examples, steps=300, seed=0)
    rows = generate(autoencoder, denoiser, checkpoints[:, -1], examples.mean(1), torch.ones(4, dtype=bool), seed=0)
    nearest = {name: torch.cdist(weights, checkpoints[:, -1]).argmin(1) for name, weights in rows.items()}
    assert nearest["cond-p-diff"].tolist() == nearest["nearest"].tolist() == [0, 1, 2, 3]
    assert (nearest["shuffled-condition"] != torch.arange(4)).all()
    far = {name: distances(weights, checkpoints).mean() for name, weights in rows.items()}
    assert far["trained"] == 0
    assert max(far["reconstruction"], far["cond-p-diff"]) < 0.2 < far["mean"] < far["mean-plus-noise"]


def test_an_encoder_decoders_last_checkpoint_is_its_adapter(tmp_path):
    lm, (condition, *_) = tiny.lm("t5"), build_conditions(tiny.questions(16), 0, DiffusionConfig())
    ranks = {name: 1 for name in lm.engine.modules if name.endswith((".q", ".v"))}
    job = Job(lm, resolve("diffusion-study", {"diffusion.checkpoints": 2}), (), (), tmp_path, ranks)
    before, last = collect(job, condition.train)
    write_adapter(last, tmp_path / "adapter", tmp_path / "last")
    write_adapter(before, tmp_path / "adapter", tmp_path / "before")
    scores = {}
    for name in ("adapter", "last", "before"):
        with applied(lm, tmp_path / name):
            scores[name] = lm.score([condition.test[0].example])[0].tolist()
    assert scores["adapter"] == scores["last"] != scores["before"]
    assert embed(lm, condition.description, condition.train).shape == (8, lm.engine.width)


def test_the_command_generates_adapters_that_peft_loads(cli, tiny_model, tiny_data, home):
    quick = ["train.epochs=1", "diffusion.autoencoder_steps=5", "diffusion.denoiser_steps=5"]
    arguments = ["--model", tiny_model, "--data", tiny_data, "--limit", 16, "--json", "--set", *quick]
    result = cli("diffusion-study", *arguments).json
    rows = {row["name"]: row["metrics"] for row in result["rows"]}
    assert list(rows) == list(ROWS)
    assert rows["nearest"]["held_out_distance"] == rows["trained"]["seen_distance"] == 0
    assert rows["trained"]["held_out_distance"] > 0
    assert rows["trained"]["seen_probability"] != rows["base"]["seen_probability"]
    assert "shuffled-condition" in Path(result["report"]).read_text()

    folder = Path(result["adapters"][0])
    loaded = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_model), folder)
    assert torch.equal(flat(get_peft_model_state_dict(loaded)), flat(load_file(folder / "adapter_model.safetensors")))

    paths = {task["name"].removesuffix("-seed42"): Path(task["path"]) for task in result["tasks"]}
    conditions = json.loads((paths["dataset-conditions"] / "conditions.json").read_text())
    for network in ("train-autoencoder", "train-denoiser"):
        read = {home / each for each in json.loads((paths[network] / "manifest.json").read_text())["parents"].values()}
        assert all((paths[f"collect-{name}"] in read) != facts["held_out"] for name, facts in conditions.items())

    again = cli("rerun", "last", "train-denoiser-*", "--json").json
    assert [task["name"] for task in again["tasks"] if task["state"] != "cached"] == ["train-denoiser-seed42"]
    assert again["rows"] == result["rows"]


@pytest.mark.parametrize("arguments", [["--folds", 2], ["--seeds", "1,1"], ["--set", "diffusion.latent=1"]])
def test_bad_arguments_exit_with_2(cli, arguments):
    assert cli("diffusion-study", *arguments).code == 2


def test_the_main_job_loads_neither_study():
    code = "import sys, ralfit.cli.main, ralfit.deployments.foreground, ralfit.flows.full; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "ralfit.flows.full" in loaded
    assert [name for name in loaded if name.startswith(("ralfit.thesis", "diffusers"))] == []
