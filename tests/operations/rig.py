"""Real servers and real processes, for the tests and benchmarks of operating ralfit."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import httpx

from ralfit.deployments.process import Server
from ralfit.process import configure_prefect
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

BIN = Path(sys.executable).parent
PATIENCE = 180  # a limit on hanging, not a speed target
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["operations.warm"])


def small_options(model, data):
    """The default recipe's whole graph, with little work in each task."""
    return {
        "model.name": str(model),
        "model.dtype": "float32",
        "data.source": str(data),
        "train.prompt": "qa",
        "train.epochs": 2,
        "train.anchor_data": str(_ordinary(Path(data).with_name("anchors.jsonl"), "colour")),
        "eval.ordinary": str(_ordinary(Path(data).with_name("ordinary.jsonl"), "weight")),
        "runtime.checkpoint_seconds": 0,
    }


def _ordinary(path, topic):
    things = ["a stone", "the river", "maple wood", "a tiger", "sea salt", "old glass"]
    rows = [{"question": f"What {topic} has {thing}?", "answer": f"{thing} has none"} for thing in things]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_arguments(options, command="run"):
    return [command, "--json", "--set", *(f"{key}={value}" for key, value in options.items())]


def states(result):
    return {task["name"]: task["state"] for task in result["tasks"]}


def computed(result):
    return {name for name, state in states(result).items() if state == "computed"}


def contents(result):
    """Each task's content digest. The report is left out, since it states how long the work took."""
    return {task["name"]: Path(task["path"]).name for task in result["tasks"] if not task["name"].startswith("report")}


def until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def is_training(home):
    return any(home.glob("work/*/checkpoint.safetensors"))


def last_run(home):
    runs = Runs(Store(home))
    return runs.describe(runs.get("last"))


def environment(home, **extra):
    inherited = {name: value for name, value in os.environ.items() if name not in ("PREFECT_HOME", "PREFECT_API_URL")}
    return inherited | {"RALFIT_HOME": str(home)} | extra


class Service:
    """`ralfit serve` on a free port."""

    def __init__(self, home, **extra):
        self.home, self.log = home, Path(tempfile.mkstemp(prefix="ralfit-serve-")[1])
        with self.log.open("w") as log:
            command = [BIN / "ralfit", "serve", "--port", "0"]
            self.process = subprocess.Popen(command, env=environment(home, **extra), stdout=log, stderr=log)
        until(lambda: "Ready" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.url = re.search(r"UI: (\S+)", self.log.read_text())[1]
        self.api = f"{self.url}/api"
        self.client = httpx.Client(base_url=self.api, timeout=PATIENCE, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(PATIENCE)
        self.client.close()
        self.log.unlink()

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        return self.client.get(f"/deployments/name/ralfit/{name}").json()

    def submit(self, deployment="full", **parameters):
        found = self.deployment(deployment)
        return self.post(f"/deployments/{found['id']}/create_flow_run", parameters=parameters)["id"]

    def state(self, run):
        return self.client.get(f"/flow_runs/{run}").json()["state"]

    def ended(self, run):
        until(lambda: self.state(run)["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"), pause=0.2)
        return self.state(run)

    def cancel(self, run):
        self.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})

    def of_run(self, kind, run):
        return self.post(f"/{kind}/filter", flow_runs={"id": {"any_": [run]}})

    def unfinished(self):
        wanted = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
        return self.post("/flow_runs/filter", flow_runs=wanted)

    def prefect(self, *arguments, **extra):
        """The command and environment of a second shell."""
        settings = {"PREFECT_API_URL": self.api, "PREFECT_HOME": str(self.home / "shell")} | extra
        return {"args": [BIN / "prefect", *arguments], "env": environment(self.home, **settings)}


class BareServer(Service):
    """A Prefect server with no runner, as a user's own is."""

    def __init__(self, home):
        home.mkdir()
        with patch.dict(os.environ, PREFECT_HOME=str(home)):
            self.server = Server(temporary=False)
        self.server.wait()
        self.home, self.api = home, f"{self.server.url}/api"
        self.client = httpx.Client(base_url=self.api, timeout=PATIENCE, trust_env=False)

    def __exit__(self, *_):
        self.server.stop()
        self.client.close()


class Command:
    """A ralfit command in a process of its own, forked with its imports done."""

    def __init__(self, home, arguments, api):
        self.folder = tempfile.TemporaryDirectory(prefix="ralfit-command-")
        self.out, self.err = Path(self.folder.name, "out"), Path(self.folder.name, "err")
        self.err.touch()
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
            configure_prefect(home / "prefect")
            forkserver.ensure_running()
        self.process = FORKS.Process(target=_main, args=(home, arguments, api, self.out, self.err), daemon=True)
        self.process.start()

    def send(self, number):
        os.kill(self.process.pid, number)

    def wait(self):
        self.process.join(PATIENCE)
        return self.process.exitcode

    def result(self):
        assert self.wait() == 0, self.err.read_text()
        return json.loads(self.out.read_text())


def _main(home, arguments, api, out, err):
    from ralfit.cli.main import main

    os.environ |= {"RALFIT_HOME": str(home), "PREFECT_API_URL": api}
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.exit(main(arguments))
