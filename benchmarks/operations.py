"""How long operating ralfit takes, beside each target. The model is tiny and has the default model's 60 modules, so
what is timed is ralfit and Prefect, not arithmetic.

    python benchmarks/operations.py
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from operations.rig import BIN, Service, environment, is_training, last_run, run_arguments, small_options, until

from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

missed: list[str] = []


@contextmanager
def timed(what: str, target: float | None = None) -> Iterator[None]:
    started = time.monotonic()
    yield
    seconds = time.monotonic() - started
    print(f"{what:52} {seconds:6.2f} s" + f"   target {target} s" * bool(target), flush=True)
    if target and seconds > target:
        missed.append(what)


def main(folder: Path) -> None:
    import tiny

    home = folder / "home"
    model = tiny.save_model(folder / "model", num_hidden_layers=30)
    options = small_options(model, tiny.save_questions(folder / "questions.jsonl"))

    def start(*arguments: str) -> subprocess.Popen:
        quiet = subprocess.DEVNULL
        return subprocess.Popen([BIN / "ralfit", *arguments], env=environment(home), stdout=quiet, stderr=quiet)

    def endless(beta: int) -> dict[str, object]:
        for checkpoint in home.glob("work/*/checkpoint.safetensors"):
            checkpoint.unlink()
        return options | {"train.epochs": 1000, "train.beta": beta}

    with timed("ralfit --help", 0.5):
        assert start("--help").wait() == 0
    with timed("a missing file is refused"):
        assert start("run", "--data", "missing.csv").wait() == 2
    with timed("ralfit serve is ready, first time", 15):
        service = Service(home)
    with service:
        assert start(*run_arguments(options)).wait() == 0
        with timed(f"a cached run of {len(last_run(home)['tasks'])} tasks, server up", 5):
            assert start(*run_arguments(options)).wait() == 0
        with timed("a submitted run starts", 5):
            run = service.submit(options=endless(1))
            until(lambda: service.state(run)["type"] == "RUNNING")
        until(lambda: is_training(home))
        with timed("Cancel stops a deployment's run", 5):
            service.cancel(run)
            until(lambda: last_run(home)["status"] != "running")
        for beta, how in enumerate(("Cancel", "Ctrl-C"), 2):
            command = start(*run_arguments(endless(beta)))
            until(lambda: is_training(home))
            with timed(f"{how} ends `ralfit run` in training", 5):
                if how == "Cancel":
                    service.cancel(Runs(Store(home)).get("last").flow_run)
                else:
                    command.send_signal(signal.SIGINT)
                assert command.wait() == 130
        command = start(*run_arguments(options | {"probe.kind": "mlp-normed"}))
        until(lambda: any(home.glob("work/*/out")), pause=0.005)
        with timed("Ctrl-C ends `ralfit run` in probing", 5):
            command.send_signal(signal.SIGINT)
            assert command.wait() == 130
        with timed("ralfit serve stops"):
            service.process.send_signal(signal.SIGINT)
            assert service.process.wait() == 0
    with timed("a cached run, no server"):
        assert start(*run_arguments(options)).wait() == 0
    data, few = options["data.source"], ["--set", *(f"{key}={value}" for key, value in options.items())]
    for command, arguments in {
        "runs": [],
        "show": ["last"],
        "diff": ["last", "last"],
        "verify": [],
        "gc": [],
        "prefect-yaml": [],
        "data": ["check", data],
        "rerun": ["last"],
        "eval": ["--model", str(model), "--data", data],
        "ask": ["last", "Is it?"],
        "export": ["last", "--out", str(folder / "exported")],
    }.items():
        with timed(f"ralfit {command}"):
            assert start(command, *arguments).wait() == 0
    for command, arguments in {
        "compare": ["--methods", "lora-dpo,ralfit", *few],
        "sweep": ["--over", "allocate.sharpness=0,1", *few],
        "mcq-study": ["--model", str(model), "--data", data, "--sets", "base-ab-mini", "--seeds", "1"],
    }.items():
        assert start(command, *arguments).wait() == 0
        with timed(f"ralfit {command}, cached, no server"):
            assert start(command, *arguments).wait() == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)
