import errno
import os
from pathlib import Path

import huggingface_hub
import pytest

from operations.rig import computed, contents, last_run, run_arguments, states
from ralfit.config import ModelConfig
from ralfit.model import loading, source
from ralfit.probing import allocation, probes
from ralfit.progress import notice


def test_a_task_with_the_same_output_is_redone_alone(finished, cli):
    assert computed(cli("rerun", "last", "train-fold0", "--json").json) == {"train-fold0"}
    assert computed(cli("rerun", "last", "--json").json) == set()


def test_a_changed_output_redoes_dependants_and_the_earlier_version_stays(finished, cli, monkeypatch):
    before, allocate = cli("show", finished["run"], "--json").json, allocation.allocate

    def otherwise(*arguments):
        notice("Something to know.")
        return dict.fromkeys(allocate(*arguments), 3)

    monkeypatch.setattr(allocation, "allocate", otherwise)
    result = cli("rerun", "last", "allocate-*", "--json").json
    assert {"allocate-fold0", "train-fold0", "report"} <= computed(result)
    assert not any(name.startswith(("probe", "extract", "evaluate-base")) for name in computed(result))
    assert set(result["ranks"][0].values()) == {3}
    assert cli("show", finished["run"], "--json").json == before
    assert cli("verify").code == 0
    cached = cli("rerun", "last", "--json")
    assert (cached.json["ranks"], computed(cached.json)) == (result["ranks"], set())
    assert cached.err.count("Something to know.") == 1


def test_a_name_that_matches_nothing_is_refused(finished, cli):
    outcome = cli("rerun", "last", "allocate")
    assert (outcome.code, outcome.err) == (2, "ralfit: the run has no task 'allocate'; did you mean allocate-fold0?\n")


def test_one_failed_probe_keeps_the_others_and_rerun_does_only_what_is_left(first_run, options, cli, home, monkeypatch):
    read = probes.read_activations

    def failing(path, modules):
        if "ffn-1" in modules:
            raise RuntimeError("a bad column")
        return read(path, modules)

    with monkeypatch.context() as patch:
        patch.setattr(probes, "read_activations", failing)
        outcome = cli(*run_arguments(options))
    failed = last_run(home)
    assert (outcome.code, outcome.out) == (1, "")
    cause, command = "RuntimeError: a bad column", f"ralfit rerun {failed['run']}"
    assert outcome.err.splitlines()[-1] == f"ralfit: probe-ffn-1-fold0 failed: {cause}. To continue: {command}"
    assert "in failing" in (home / "runs" / failed["run"] / "errors.log").read_text()
    assert [states(failed)[name] for name in ("probe-ffn-0-fold0", "train-fold0")] == ["computed", "skipped"]
    after = cli("rerun", failed["run"], "--json").json
    assert computed(after) == set(states(after)) - computed(failed)
    assert contents(after) == contents(first_run[1])


def test_a_full_disk_is_said_plainly_and_the_owed_task_is_done_next_time(finished, cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(allocation, "probe_rows", full)
        outcome = cli("rerun", "last", "extract-modules", "allocate-fold0")
    assert outcome.code == 1
    assert "allocate-fold0 failed: the disk is full" in outcome.err
    assert cli("verify").code == 0
    assert computed(cli("rerun", "last", "--json").json) == {"allocate-fold0"}


def test_a_download_is_tried_again(finished, cli, monkeypatch):
    faults, skeleton = [source.DownloadError("the connection was reset")], loading.skeleton

    def flaky(config):
        if faults:
            raise faults.pop()
        return skeleton(config)

    monkeypatch.setattr(loading, "skeleton", flaky)
    assert computed(cli("rerun", "last", "extract-modules", "--json").json) == {"extract-modules"}
    assert not faults


def test_a_token_in_a_network_error_goes_no_further(monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Illegal header value b'Bearer secret\\n'")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(source.UnreachableError) as raised:
        source.hub_snapshot(ModelConfig(name="someone/unknown"))
    assert "secret" not in str(raised.value)
    assert raised.value.__suppress_context__


def test_pickled_weights_are_refused(options, cli, tmp_path):
    (tmp_path / "config.json").write_bytes(Path(options["model.name"], "config.json").read_bytes())
    (tmp_path / "pytorch_model.bin").touch()
    outcome = cli(*run_arguments(options | {"model.name": tmp_path}))
    assert outcome.code == 2
    assert "RALFIT_ALLOW_PICKLE" in outcome.err
