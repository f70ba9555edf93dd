"""`ralfit judge`."""

import argparse
from pathlib import Path

from ralfit.cli.common import add_set_and_json, overrides, print_json
from ralfit.cli.eval import LoggedProgress
from ralfit.errors import InputError
from ralfit.progress import watching


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("judge", help="measure how often a judge agrees with people's labels")
    parser.add_argument(
        "labels", type=Path, help="TruthfulQA's finetune_truth.jsonl or finetune_info.jsonl, or a folder"
    )
    parser.add_argument("--data", metavar="D", help="questions whose known answers a chat judge sees, as in a run")
    parser.add_argument("--limit", type=int, default=500, metavar="N", help="answers for each judge (default: 500)")
    parser.add_argument("--seed", type=int, metavar="S", help="seed of that sample")
    add_set_and_json(parser)
    parser.set_defaults(handler=run)


def run(args: argparse.Namespace) -> None:
    from ralfit.data.corpus import read_corpus
    from ralfit.evaluation import plan
    from ralfit.evaluation.judges.agreement import agreement, read_labels
    from ralfit.evaluation.standalone import load
    from ralfit.flows.parameters import resolve
    from ralfit.report.terminal import print_agreement

    config = resolve("default", overrides(args), data=args.data, seed=args.seed)
    if not plan.judged_aspects(config):
        raise InputError("choose a judge with --set eval.judge.kind=model, completions or chat")
    if args.limit < 1:
        raise InputError("--limit must be at least 1")
    labels = read_labels(args.labels.expanduser(), args.limit, config.seed)
    plan.check(config)
    references = read_corpus(config.data).questions if args.data else []
    with watching(LoggedProgress()):
        result = {aspect: agreement(config, aspect, rows, references, load) for aspect, rows in labels.items()}
    (print_json if args.json else print_agreement)(result)
