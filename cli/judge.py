"""`ralfit judge`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ralfit.cli.common import JSON, SEED, SET, print_json, together
from ralfit.errors import InputError


@click.command()
@click.argument("labels", type=Path)
@click.option("--data", help="Questions whose known answers a chat judge sees, as in a run.")
@click.option("--limit", "answers", type=click.IntRange(1), default=500, help="Answers for each judge. Default: 500.")
@together(SEED, SET, JSON)
def judge(labels: Path, answers: int, json: bool, **given: Any) -> None:
    """Measure how often a judge agrees with LABELS: TruthfulQA's finetune_truth.jsonl, its like, or a folder."""
    from ralfit import api, preflight
    from ralfit.config import resolve
    from ralfit.data.corpus import read_corpus
    from ralfit.evaluation.judges.agreement import agreement, read_labels
    from ralfit.report.terminal import print_agreement

    if not (config := resolve(**given)).eval.judge.aspects:
        raise InputError("choose a judge with --set eval.judge.kind=model, completions or chat")
    sample = read_labels(labels.expanduser(), answers, config.seed)
    preflight.check(config)
    references = read_corpus(config.data).questions if given["data"] else []
    result = {
        aspect: agreement(config, aspect, rows, references, partial(api.load, config.for_judge(aspect)))
        for aspect, rows in sample.items()
    }
    (print_json if json else print_agreement)(result)
