"""format-1.tar.xz was written by commit 7f6da30: a run and a comparison, with their tiny model and data."""

import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def runs(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("RALFIT_HOME", str(tmp_path / "store"))
    records = sorted(tmp_path.glob("store/runs/*/run.json"))
    for path in records:
        path.write_text(path.read_text().replace("ROOT", str(tmp_path)))
    return [json.loads(path.read_text()) for path in records]


def test_it_can_be_read(cli, runs):
    run, comparison = (each["id"] for each in runs)
    assert [each["run"] for each in cli("runs", "--json").json["runs"]] == [run, comparison]
    assert cli("show", run, "--json").json["metrics"] == runs[0]["result"]["metrics"]
    assert runs[0]["result"]["verdict"]["headline"] in cli("show", run).out
    assert "red" in cli("show", comparison).out
    assert cli("diff", run, comparison, "--json").json["options"]["flow"] == ["full", "compare"]
    assert cli("verify", "--json").json["damaged"] == {}
    assert cli("gc", "--json").json["artifacts"] == []


def test_its_adapter_can_be_used(cli, runs, tmp_path):
    run = runs[0]
    (answer,) = cli("ask", run["id"], "Why?", "--max-tokens", 3, "--json").json["answers"]
    assert (answer["question"], answer["chance"]) == ("Why?", None)
    assert cli("export", run["id"], "--out", tmp_path / "out", "--json").json["metrics"] == run["result"]["metrics"]
    again = cli("eval", "--adapter", run["id"], "--data", tmp_path / "questions.jsonl", "--json").json
    assert again["trained_on"] == 16
    assert again["metrics"]["tuned"]["mc2"] == pytest.approx(run["result"]["metrics"]["tuned"]["mc2"], rel=0.2)


def test_a_rerun_trains_as_the_release_did(cli, runs):
    result = cli("rerun", runs[0]["id"], "--json").json
    assert result["ranks"] == runs[0]["result"]["ranks"]
    assert not any(task["name"].startswith("sample") for task in result["tasks"])
    assert cli("verify").code == 0
