"""Everything that needs a GPU, offline and within nine minutes. Run it with `make gpu-check`; see docs/models.md.

A step that fails or overruns is recorded, and the next one starts in a new process.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import ralfit  # noqa: F401  (turns telemetry off)

ROOT = Path(__file__).parents[1]
SECONDS = 520  # of the nine minutes, the rest is for installing and for removing the weights
TWO_FOLD_SECONDS = 30
TWINS = ("llama", "qwen3_5", "gemma4", "gpt_oss")  # packed, hybrid, multimodal, and experts under a sliding window

Findings = dict[str, Any]  # with a `status` where it is not "passed"


class Step(NamedTuple):
    name: str
    seconds: float  # a guess for an H100, by which the time is shared out
    work: Callable[[], Findings]


class Setup(NamedTuple):
    data: Path
    folder: Path
    tiny: bool

    @property
    def model(self) -> str:
        return str(self.folder / "model")

    @property
    def options(self) -> dict[str, Any]:
        return {"model.dtype": "float32"} if self.tiny else {"runtime.device": "cuda"}

    def status(self, met: bool) -> str:
        """Targets are for the 7B shape."""
        return "passed" if met or self.tiny else "missed"


def make_model(setup: Setup) -> Findings:
    import torch
    from models import save_shape

    from ralfit.runtime.session import library_versions

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    save_shape(shape := "tiny-shape" if setup.tiny else "7b-shape", setup.data, Path(setup.model))
    return {"shape": shape, "gpus": gpus, "libraries": library_versions()}


def tests(*arguments: str) -> Findings:
    output = _python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *arguments)
    return {"summary": output.splitlines()[-1]}


def default_flow(setup: Setup) -> Findings:
    """Through the command and Prefect, on questions about passages."""
    from workloads import SQUAD

    options = setup.options | {"data.limit": 24 if setup.tiny else 400}
    if setup.tiny:
        options |= {"eval.ordinary_limit": 8, "eval.generate_tokens": 4}
    flags = [
        "--model",
        setup.model,
        "--data",
        str(setup.data / SQUAD),
        "--set",
        *(f"{k}={v}" for k, v in options.items()),
    ]
    run = json.loads(_python("-m", "ralfit.cli", "run", "--json", *flags, home=setup.folder / "home"))
    return {"tasks": {task["name"]: round(task["seconds"], 2) for task in run["tasks"]}, "metrics": run["metrics"]}


def two_folds(setup: Setup) -> Findings:
    import experiment

    options = {"model.name": setup.model, "data.source": str(setup.data / "truthfulqa/lofit_folds")}
    options |= experiment.NO_CONTROLS | setup.options | ({"data.limit": 24, "train.epochs": 1} if setup.tiny else {})
    timing = experiment.python("paper", options, setup.folder / "two-folds")
    status = setup.status(timing.after_loading <= TWO_FOLD_SECONDS)
    return {
        "status": status,
        "after_loading": timing.after_loading,
        "target": TWO_FOLD_SECONDS,
        "peak_gib": timing.peak_gib,
    }


def benchmark(
    setup: Setup, name: str, scale: float, peer: str | None, options: dict[str, Any] | None = None
) -> Findings:
    """One run of each side, and of the one setting of the peer that suits a GPU."""
    from speed import compare
    from workloads import Bench, catalog

    workload, options = catalog()[name], setup.options | (options or {})
    bench = Bench(setup.model, setup.data, scale / 2 if setup.tiny else scale, 0, options, random_weights=True)
    ours, rows = compare(workload if peer else workload._replace(peers=[]), bench, [peer or ""], 1, _released)
    status = setup.status(all(row.ratio >= (row.target or 0) for row in rows))
    return {
        "status": status if all(row.agrees for row in rows) else "disagreed",
        "work": ours.work,
        "ralfit": {"seconds": ours.seconds, "peak_gib": ours.peak_gib, "floor": ours.floor},
        "peers": [row._asdict() for row in rows],
    }


def steps(setup: Setup) -> list[Step]:
    """The most important first."""
    beside, trl, generate = partial(partial, benchmark, setup), "TRL, no checkpointing", "generate, batch 256"
    twins = ["tests/model/test_families.py", "-k", " or ".join(("test_gpu", *TWINS))]
    return [
        Step("model", 35, partial(make_model, setup)),
        Step("tests", 35, partial(tests, "tests/engine/test_gpu.py", *([] if setup.tiny else twins))),
        Step("default-flow", 95, partial(default_flow, setup)),
        Step("score", 25, beside("score", 0.75, "lm_eval, batch 64")),
        Step("dpo", 35, beside("dpo", 0.25, trl)),
        Step("dpo-cuda-graphs", 12, beside("dpo", 0.25, None, {"runtime.cuda_graphs": True})),
        Step("write-passages", 20, beside("write-passages", 1 / 3, generate)),
        Step("two-folds", 55, partial(two_folds, setup)),
        Step("probes", 45, beside("probes", 0.25, "scikit-learn")),
        Step("dpo-all-pairs", 35, beside("dpo-all-pairs", 0.4, trl)),
        Step("write-closed-book", 15, beside("write-closed-book", 1 / 3, generate)),
        Step("write-samples", 20, beside("write-samples", 1 / 3, generate)),
        Step("sft-passages", 20, beside("sft-passages", 0.2, trl)),
        Step("dpo-passages", 25, beside("dpo-passages", 0.2, trl)),
    ]


def run_steps(planned: Sequence[Step], seconds: float, out: Path) -> list[Findings]:
    """They share a process for as long as they succeed, since importing the libraries takes as long as a step."""
    deadline, results, pool = time.monotonic() + seconds, [], None
    for number, step in enumerate(planned):
        began, pool = time.monotonic(), pool or ProcessPoolExecutor(1, get_context("spawn"))
        # A step that hangs must leave the later ones some time, and a slower GPU must finish the earlier ones.
        limit = max(deadline - began - sum(each.seconds for each in planned[number + 1 :]) / 3, (deadline - began) / 2)
        try:
            findings = pool.submit(_released, step.work).result(limit)
        except Exception as error:
            late = isinstance(error, TimeoutError)
            findings = {
                "status": "out of time" if late else "failed",
                "error": "".join(traceback.format_exception(error)),
            }
            _end(pool)
            pool = None
        results.append(
            {"step": step.name, "status": "passed", "seconds": round(time.monotonic() - began, 1)} | findings
        )
        out.write_text(json.dumps(results, indent=2))
        print("{step}: {status} in {seconds} s".format_map(results[-1]), flush=True)
    if pool:
        _end(pool)
    return results


def _released(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    finally:
        if pressure := sys.modules.get("ralfit.engine.pressure"):
            pressure.release_memory()
            gc.freeze()  # what is left is the libraries', and each later collection would walk it


def _end(pool: ProcessPoolExecutor) -> None:
    """Its worker, with whatever that has started."""
    for pid in list(pool._processes):
        with suppress(psutil.NoSuchProcess):
            for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    pool.shutdown()


def _python(*arguments: str, home: Path | None = None) -> str:
    environment = os.environ | ({"RALFIT_HOME": str(home)} if home else {})
    command = [sys.executable, "-P", *arguments]  # or the folder ralfit/ would hide the installed package
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the folder of public data sets")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--tiny", action="store_true", help="a tiny model and few questions, on any device")
    parser.add_argument("--only", nargs="+", help="these steps alone")
    args = parser.parse_args()
    if not (args.data / "truthfulqa").is_dir():
        parser.error(f"{args.data} does not hold the public data sets; name their folder with --data")
    if not args.tiny and not import_module("torch").cuda.is_available():
        parser.error("there is no NVIDIA GPU; with --tiny the check runs on a CPU")
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "PYTHONWARNINGS": "ignore"}
    with tempfile.TemporaryDirectory() as folder:
        planned = steps(Setup(args.data.resolve(), Path(folder), args.tiny))
        if unknown := set(args.only or ()) - {step.name for step in planned}:
            parser.error(f"there is no step {min(unknown)}")
        chosen = [step for step in planned if not args.only or step.name in ("model", *args.only)]
        results = run_steps(chosen, SECONDS * (10 if args.tiny else 1), args.out)  # a busy CI machine must not fail it
    print(f"The results are in {args.out}.")
    raise SystemExit(any(each["status"] != "passed" for each in results))


if __name__ == "__main__":
    main()
