import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import tiny
from huggingface_hub import constants

from operations.rig import Service, computed, contents, environment, run_arguments, states, until


def folder_of(result, name, home):
    path = next(Path(task["path"]) for task in result["tasks"] if task["name"] == name)
    return home.joinpath(*path.parts[-4:])


def test_a_second_run_needs_no_server_imports_no_torch_and_appears_in_the_ui_later(finished, options, home):
    command = [sys.executable, "-X", "importtime", "-m", "ralfit.cli", *run_arguments(options)]
    done = subprocess.run(command, env=environment(home), capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert set(states(result).values()) == {"cached"}
    assert result["metrics"] == finished["metrics"]
    assert Path(result["adapters"][0]).is_relative_to(home)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "prefect" in imported
    assert not imported & {"torch", "transformers"}
    with Service(home) as service:
        (run,) = service.post("/flow_runs/filter")
        assert (run["name"], run["state_name"]) == (result["run"], "Completed")
        until(
            lambda: (
                [task["state_name"] for task in service.of_run("task_runs", run["id"])].count("Cached")
                == len(result["tasks"]) - 3  # the four probes share one
            )
        )


def test_sharpness_redoes_only_allocation_and_what_follows(finished, options, cli):
    result = cli(*run_arguments(options | {"allocate.sharpness": 0})).json
    tuned = {name for name in states(result) if name.startswith("evaluate-tuned")}
    assert computed(result) == {"allocate-fold0", "train-fold0", "report"} | tuned
    found = cli("diff", finished["run"], "last", "--json").json
    assert found["options"] == {"allocate.sharpness": [1, 0]}
    assert {"allocate-fold0", "train-fold0"} <= set(found["artifacts"]) <= computed(result)
    assert "allocate.sharpness" in cli("diff", finished["run"], "last").out


def test_json_is_printed_only_when_asked_for(finished, options, cli):
    outcome = cli(*(each for each in run_arguments(options) if each != "--json"))
    assert outcome.code == 0
    assert "MC1" in outcome.out
    assert "{" not in outcome.out
    assert "train-fold0: cached" in outcome.err


def test_deleted_truncated_and_edited_artifacts_are_noticed_and_rebuilt(finished, options, cli, home):
    shutil.rmtree(folder_of(finished, "extract-fold0", home))
    (folder_of(finished, "train-fold0", home) / "adapter" / "adapter_model.safetensors").write_bytes(b"")
    ranks = folder_of(finished, "allocate-fold0", home) / "ranks.json"
    ranks.write_text(json.dumps(dict.fromkeys(json.loads(ranks.read_text()), 1)))
    checked = cli("verify", "--json")
    assert (checked.code, len(json.loads(checked.out)["damaged"])) == (1, 3)
    result = cli(*run_arguments(options)).json
    assert computed(result) == {"extract-fold0", "allocate-fold0", "train-fold0"}
    assert contents(result) == contents(finished)
    assert cli("verify").code == 0


def test_files_count_by_content_wherever_they_are(finished, options, cli, tmp_path):
    model = shutil.copytree(options["model.name"], tmp_path / "model")
    data = Path(shutil.copy(options["data.source"], tmp_path))
    arguments = run_arguments(options | {"model.name": model, "data.source": data})
    assert computed(cli(*arguments).json) == {"report"}  # it shows this run's names
    data.write_text(data.read_text().replace("hardly", "scarcely"))
    redone = computed(cli(*arguments).json)
    assert {"dataset", "extract-fold0", "train-fold0"} <= redone
    assert "train-anchors" not in redone
    tiny.save_model(model, seed=1)
    assert {"train-anchors", "extract-fold0", "train-fold0"} <= computed(cli(*arguments).json)


def test_cached_work_needs_neither_the_hub_nor_its_cache(options, cli, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub" / "models--someone--tiny", "a" * 40
    shutil.copytree(options["model.name"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    arguments = run_arguments(options | {"model.name": "someone/tiny"})
    assert computed(cli(*arguments).json)
    shutil.rmtree(repository)
    assert not computed(cli(*arguments).json)
    assert cli("show", "last", "--json").json["lineage"]["model"] == [f"someone/tiny@{commit}"]


def test_show_gives_the_lineage(finished, options, cli):
    lineage = cli("show", "last", "--json").json["lineage"]
    assert lineage["data"] == [cli("data", "check", options["data.source"], "--json").json["digest"]]
    assert lineage["torch"] == [version("torch")]
    assert lineage["data"][0] in cli("show", "last").out
    assert finished["run"] in cli("runs").out


def test_gc_previews_and_leaves_a_kept_run_whole(finished, options, cli, home):
    arguments = run_arguments(options | {"allocate.sharpness": 0})
    cli(*arguments)
    assert "Would delete 1 runs" in cli("gc", "--keep", 1).out
    assert folder_of(finished, "train-fold0", home).exists()
    assert cli("gc", "--keep", 1, "--yes").code == 0
    assert not folder_of(finished, "train-fold0", home).exists()
    assert cli("verify").code == 0
    assert not computed(cli(*arguments).json)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--data", "missing.csv"], "no such file"),
        (["run", "--limit", "2"], "too few questions"),
        (["run", "--set", "train.epoch=1"], "did you mean train.epochs"),
        (["run", "--bogus"], "No such option"),
        (["run", "--model", "./missing"], "no model folder"),
        (["run", "--model", "someone/unknown"], "unknown model"),
        (["run", "--model", "no such name"], "unknown model"),
        (["run", "--set", "train.anchor_data=missing.csv"], "missing.csv"),
        (["rerun", "last"], "no runs match"),
        (["serve", "--host", "0.0.0.0"], "PREFECT_SERVER_API_AUTH_STRING"),
    ],
)
def test_bad_input_gives_one_line_and_starts_nothing(arguments, words, cli, home, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.delenv("PREFECT_API_URL")
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
    assert words in outcome.err
    assert not (home / "runs").exists()
