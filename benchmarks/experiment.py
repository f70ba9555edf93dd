"""The paper's experiment from start to end, through each interface, and on TRL with lm_eval.

    python benchmarks/experiment.py --data SOURCE [--through cli deployment python stock] [--controls] [--copies 1 10]

Each run starts a process of its own with an empty store. `stock` is LoRA-DPO: it does not extract or probe.
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from isolation import in_new_process, median
from models import SHAPES, add_model_options, chosen_model
from operations.rig import Service, environment, last_run, run_arguments

from ralfit.cli.eval import WITHOUT_CONTROLS
from ralfit.config import resolve
from ralfit.data.corpus import read_corpus

LOADED = "model loaded"
NO_CONTROLS = WITHOUT_CONTROLS | {"probe.controls": False, "eval.ordinary_limit": 0, "eval.generate": False}

Options = dict[str, Any]


class Timing(NamedTuple):
    after_loading: float
    peak_gib: float  # of the largest process; for `python` and `stock` on a GPU, of the GPU
    mc2: tuple[float, float]  # base, tuned
    stages: dict[str, float]


def cli(recipe: str, options: Options, home: Path) -> Timing:
    command = [sys.executable, "-P", "-m", "ralfit.cli", *run_arguments(options), "--recipe", recipe]
    process = subprocess.Popen(command, env=environment(home), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    loaded = [time.monotonic() for line in process.stderr if LOADED.encode() in line]
    process.wait()
    return _stored(home, lambda: time.monotonic() - loaded[0])


def deployment(recipe: str, options: Options, home: Path) -> Timing:
    with Service(home) as service:
        run = service.submit(recipe=recipe, options=options)
        while (state := service.state(run))["type"] in ("SCHEDULED", "PENDING", "RUNNING"):
            time.sleep(1)
        lines = service.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
    times = [
        datetime.fromisoformat(each["timestamp"]) for each in (state, *(x for x in lines if x["message"] == LOADED))
    ]
    return _stored(home, lambda: (times[0] - times[1]).total_seconds())


def python(recipe: str, options: Options, home: Path) -> Timing:
    from ralfit.api import Tuner

    tuner = Tuner(recipe=recipe, options=options)
    assert tuner.lm

    def fold(number: int) -> tuple[float, float]:
        split = tuner.split(fold=number)
        adapter = tuner.train(split, tuner.allocate(tuner.probe(split.train)), home / str(number))
        return tuner.evaluate(split.test)["mc2"], tuner.evaluate(split.test, adapter)["mc2"]

    return _in_process(fold, tuner.config.data.folds)


def stock(recipe: str, options: Options, home: Path) -> Timing:
    """The fastest settings that benchmarks/speed.py found."""
    from workloads import as_peer
    from workloads.scoring import harness, harness_scores
    from workloads.training import STORED, stock_lora, trl_trainer

    from ralfit.api import Tuner
    from ralfit.evaluation.measures.listed import answer_scores, multiple_choice
    from ralfit.model.encoding import Encoder
    from ralfit.model.loading import load_model, load_tokenizer

    tuner = Tuner(recipe=recipe, options=options)
    train_with_trl, config = trl_trainer(), tuner.config
    model, encoder = load_model(config.model, config.runtime), Encoder(load_tokenizer(config.model))

    def mc2(questions: list) -> float:
        peer = harness(model, encoder.tokenizer, 64 if model.device.type == "cuda" else 8)
        scorer = SimpleNamespace(encoder=encoder, score=lambda examples: harness_scores(peer, examples))
        return multiple_choice(answer_scores(scorer, questions, config.eval.prompt))["mc2"].mean()

    def fold(number: int) -> tuple[float, float]:
        split = tuner.split(fold=number)
        base = mc2(split.test)
        with stock_lora(model, config) as adapter:
            train_with_trl(adapter, encoder, split.train, config, **STORED)
            return base, mc2(split.test)

    return as_peer(_in_process, fold, config.data.folds)


def _in_process(fold: Callable[[int], tuple[float, float]], folds: int) -> Timing:
    from workloads import timed

    outcome = timed(lambda: [fold(number) for number in range(folds)])
    base, tuned = (sum(side) / folds for side in zip(*outcome.result, strict=True))
    return Timing(outcome.seconds, outcome.peak_gib, (base, tuned), {})


def _stored(home: Path, seconds: Callable[[], float]) -> Timing:
    run = last_run(home)
    assert run["status"] == "completed", [task["error"] for task in run["tasks"] if task["error"]]
    stages = Counter[str]()
    for task in run["tasks"]:  # the probe tasks overlap, so the sum of theirs would mislead
        if (stage := task["name"].partition("-")[0]) != "probe":
            stages[stage] += task["seconds"]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    base, tuned = (run["metrics"][side].get("mc2", math.nan) for side in ("base", "tuned"))
    return Timing(seconds(), peak, (base, tuned), dict(stages))


def copied(options: Options, copies: int, path: Path) -> Options:
    """Each question `copies` times. A number at its start makes it another question, which shares no tokens."""
    questions = read_corpus(resolve("paper", options).data, 0).questions
    rows = (
        {"question": f"({copy}{number}) {each.text}", "correct_answers": each.true, "incorrect_answers": each.false}
        for copy in range(copies)
        for number, each in enumerate(questions, 1000)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return options | {"data.source": str(path)}


def whole(side: Callable[..., Timing], recipe: str, options: Options) -> tuple[float, Timing]:
    with tempfile.TemporaryDirectory() as home:
        started = time.monotonic()
        timing = in_new_process(side, recipe, options, Path(home))
        return time.monotonic() - started, timing


SIDES = {side.__name__: side for side in (cli, deployment, python, stock)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="any source that `ralfit run --data` takes")
    add_model_options(parser)
    parser.add_argument("--through", nargs="+", choices=SIDES, default=["cli"])
    parser.add_argument("--recipe", default="paper", help="any other runs as it ships, with its controls")
    parser.add_argument("--shape-data", type=Path, help="for a shape's tokenizer: the folder with mmlu/")
    parser.add_argument("--controls", action="store_true", help="with ralfit's controls, as `--recipe paper` ships")
    parser.add_argument("--copies", type=int, nargs="+", default=[], help="time these multiples of the data")
    parser.add_argument("--options", type=json.loads, default={}, help='such as {"data.limit": 40}')
    args = parser.parse_args()
    controls = args.controls or args.recipe != "paper"
    if controls and {"python", "stock"} & set(args.through):
        parser.error("only cli and deployment run the controls, or another recipe")
    if args.model in SHAPES and not args.shape_data:
        parser.error(f"{args.model} needs --shape-data")
    print("| Through | Copies | Seconds | After loading | Peak GiB | MC2, base / tuned | Seconds in tasks |")
    print("|---|--:|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        given = {
            "model.name": chosen_model(args.model, args.shape_data, Path(folder, "model")),
            "data.source": args.data,
        }
        given |= ({} if controls else NO_CONTROLS) | args.options
        for copies in args.copies or [1]:
            options = copied(given, copies, Path(folder, "copies.jsonl")) if args.copies else given
            for name in args.through:
                runs = [whole(SIDES[name], args.recipe, options) for _ in range(args.runs)]
                total, timing = median(runs, itemgetter(0))
                seconds = f"{total:.1f} | {timing.after_loading:.1f}"
                scores = " / ".join(f"{100 * each:.1f}" for each in timing.mc2)
                stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in timing.stages.items())
                print(f"| {name} | {copies} | {seconds} | {timing.peak_gib:.1f} | {scores} | {stages} |", flush=True)


if __name__ == "__main__":
    main()
