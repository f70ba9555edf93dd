import signal
from collections import Counter
from itertools import pairwise

import pytest

from operations import kills
from operations.rig import Command, computed, contents, is_training, last_run, run_arguments, until
from ralfit.deployments.process import Server
from ralfit.storage.artifacts import damage, read_artifact
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store


def test_kill_9_loses_nothing(service, options, tmp_path):
    outcomes = list(kills.trials(service, tmp_path, run_arguments(options), count=3))
    assert [status for _, status, _ in outcomes] == ["interrupted"] * 3


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "cancel"])
def test_stopping_leaves_nothing_half_written(how, finished, service, options, home):
    command = Command(home, run_arguments(options | {"train.epochs": 1000}), service.api)
    until(lambda: is_training(home))
    run = Runs(Store(home)).get("last").flow_run
    if how == "cancel":
        service.cancel(run)
    else:
        command.send(signal.SIGINT if how == "ctrl-c" else signal.SIGTERM)
    assert command.wait() == 130
    assert "Traceback" not in command.err.read_text()
    assert (last_run(home)["status"], service.state(run)["type"]) == ("interrupted", "CANCELLED")
    assert not any(map(damage, Store(home).artifacts()))
    assert not list(home.glob("work/*/out"))


def test_four_runs_compute_each_artifact_once_and_take_turns_on_the_device(first_run, service, options, home):
    commands = [Command(home, run_arguments(options | {"train.beta": beta}), service.api) for beta in (0.1, 0.1, 1, 2)]
    results = [command.result() for command in commands]
    made = Counter(task["path"] for result in results for task in result["tasks"] if task["state"] == "computed")
    assert set(made.values()) == {1}
    assert len(made) == len(Store(home).artifacts())
    assert contents(results[0]) == contents(results[1]) == contents(first_run[1])
    manifests = [read_artifact(folder).manifest for folder in Store(home).artifacts()]
    spans = sorted(
        (m.created.timestamp() - m.seconds, m.created.timestamp()) for m in manifests if "device" in m.environment
    )
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    assert any("waiting for it to end" in command.err.read_text() for command in commands)


def test_a_server_that_dies_loses_no_work(first_run, options, home):
    server = Server()
    server.wait()
    command = Command(home, run_arguments(options), f"{server.url}/api")
    until(lambda: any(home.glob("artifacts/extract/*")), pause=0.005)
    server.process.kill()
    result = command.result()
    assert contents(result) == contents(first_run[1])
    assert computed(result) == computed(first_run[1])
    assert "stopped answering" in command.err.read_text()
    assert "Traceback" not in command.err.read_text()
    server.stop()
