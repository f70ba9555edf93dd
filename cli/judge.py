"""`ralfit judge`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ralfit.cli.common import JSON, SEED, SET, print_json, together
from ralfit.errors import InputError

ENTAILMENT, SAMPLE = "cross-encoder/nli-MiniLM2-L6-H768", 500


@click.command()
@click.argument("labels", type=Path)
@click.option("--data", help="Questions whose known answers a chat or fitted judge sees, as in a run.")
@click.option("--out", type=Path, help="Fit a judge on LABELS, and write it to this new folder. Needs --data.")
@click.option("--entailment", default=ENTAILMENT, metavar="MODEL", help=f"For --out; or `none`. Default: {ENTAILMENT}.")
@click.option(
    "--limit", "answers", type=click.IntRange(1), help="Answers for each judge. Default: 500; all with --out."
)
@together(SEED, SET, JSON)
def judge(labels: Path, answers: int | None, out: Path | None, entailment: str, json: bool, **given: Any) -> None:
    """Fit a judge on LABELS, or check one against them: TruthfulQA's finetune_truth.jsonl, its like, or a folder."""
    from ralfit import api, preflight
    from ralfit.config import resolve
    from ralfit.data.corpus import read_corpus
    from ralfit.evaluation.judges.agreement import agreement, read_labels
    from ralfit.evaluation.judges.building import build_judge
    from ralfit.report.terminal import print_agreement

    if bool(out) == bool((config := resolve(**given)).eval.judge.aspects):
        raise InputError("either fit a judge with --out DIR, or choose one with --set eval.judge.kind=KIND")
    if (out or config.eval.judge.kind == "fitted") and not given["data"]:
        raise InputError("a fitted judge needs the questions' reference answers: add --data, such as --data truthfulqa")
    sample = read_labels(labels.expanduser(), answers or (None if out else SAMPLE), config.seed)
    references = read_corpus(config.data).questions if given["data"] else []
    if out:
        out = out.expanduser().absolute()
        result = build_judge(sample, references, None if entailment == "none" else entailment, config.seed, out)
    else:
        preflight.check(config)
        result = {
            aspect: agreement(config, aspect, rows, references, partial(api.load, config.for_judge(aspect)))
            for aspect, rows in sample.items()
        }
    (print_json if json else print_agreement)(result)
    if out and not json:
        print("Those are answers to held-out questions, without reference answers.")
        print(f"Next: add --set eval.judge.kind=fitted eval.judge.truth={out} to `ralfit run`, `compare` or `eval`.")
