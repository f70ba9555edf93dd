"""`ralfit eval`. It calls the library directly, so it needs no server and stores nothing."""

import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ralfit.cli.common import add_set_and_json, overrides, print_json
from ralfit.errors import InputError
from ralfit.progress import Watcher, watching

if TYPE_CHECKING:
    from ralfit.evaluation.standalone import Evaluation

WITHOUT_CONTROLS = {"eval.blind": False, "eval.orders": False, "eval.ordinary_limit": 0}


class LoggedProgress(Watcher):
    def progress(self, done: int, total: int) -> None:
        text = f"{done} of {total}" * (done < total)  # the last line is blank, so no bar is left under the result
        if text or sys.stderr.isatty():
            logging.getLogger("ralfit").info(text, extra={"progress": done / total} if text else {})


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("eval", help="score a model or an adapter on a data set")
    parser.add_argument("--model", metavar="M", help="a Hub name or a folder")
    parser.add_argument(
        "--adapter", type=Path, metavar="DIR", help="a PEFT folder; its training questions are left out"
    )
    parser.add_argument("--data", metavar="D", help="starter, truthfulqa, a Hub name, a file or a folder of folds")
    parser.add_argument("--dtype", metavar="T", help="auto, float32 or bfloat16")
    parser.add_argument("--limit", type=int, metavar="N", help="a seeded sample of N questions")
    parser.add_argument("--seed", type=int, metavar="S", help="seed of that sample")
    parser.add_argument("--controls", action="store_true", help="also measure blind MC1, option bias and refusals")
    parser.add_argument("--scores", type=Path, metavar="FILE", help="write each answer's score as .csv or .jsonl")
    add_set_and_json(parser)
    parser.set_defaults(handler=run)


def run(args: argparse.Namespace) -> None:
    from ralfit.evaluation.standalone import evaluate
    from ralfit.flows.parameters import resolve
    from ralfit.report.terminal import print_result

    given = overrides(args) | ({"model.dtype": args.dtype} if args.dtype else {})
    unwanted = {} if args.controls else dict(WITHOUT_CONTROLS)
    if "eval.ordinary" in given:
        unwanted.pop("eval.ordinary_limit", None)
    config = resolve("default", unwanted | given, model=args.model, data=args.data, limit=args.limit, seed=args.seed)
    if args.scores:
        _check_output(args.scores.expanduser())
    with watching(LoggedProgress()):
        evaluation = evaluate(config, args.adapter and args.adapter.expanduser())
    if args.scores:
        _write_scores(evaluation, args.scores.expanduser())
    result = {
        "metrics": evaluation.metrics,
        "questions": len(evaluation.questions),
        "trained_on": evaluation.trained_on,
        "categories": evaluation.categories,
    }
    (print_json if args.json else print_result)(result)


def _check_output(path: Path) -> None:
    if path.suffix not in (".csv", ".jsonl"):
        raise InputError(f"--scores must end in .csv or .jsonl, not {path.name}")
    if path.exists():
        raise InputError(f"{path} exists; remove it or name another file")
    if not path.parent.is_dir():
        raise InputError(f"no folder {path.parent}")


def _write_scores(evaluation: "Evaluation", path: Path) -> None:
    table = evaluation.tables["answers"].rename(columns={"question": "id"})
    table.insert(1, "question", table["id"].map({question.id: question.text for question in evaluation.questions}))
    try:
        if path.suffix == ".csv":
            table.to_csv(path, index=False)
        else:
            table.to_json(path, orient="records", lines=True, force_ascii=False)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
