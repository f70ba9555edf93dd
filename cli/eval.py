"""`ralfit eval`, `ask` and `judge`. They call the library directly, so they need no server and store nothing."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ralfit.cli.common import (
    DATA,
    JSON,
    MODEL,
    RUN,
    SAMPLE,
    SEED,
    SET,
    open_runs,
    print_json,
    together,
)
from ralfit.errors import InputError

WITHOUT_CONTROLS = {"eval.blind": False, "eval.orders": False, "eval.ordinary_limit": 0}


@click.command("eval")
@MODEL
@click.option("--adapter", type=Path, help="A PEFT folder. The questions that it was trained on are left out.")
@DATA
@click.option("--dtype", help="auto, float32, bfloat16 or float16.")
@click.option("--controls", is_flag=True, help="Also measure blind scores, option bias and refusals.")
@click.option("--scores", type=Path, help="Write each answer's score to this .csv or .jsonl file.")
@SAMPLE
def evaluate(
    adapter: Path | None, controls: bool, scores: Path | None, json: bool, options: dict[str, object], **given: Any
) -> None:
    """Score a model or an adapter on a data set."""
    from ralfit.api import Tuner
    from ralfit.config import resolve
    from ralfit.data.corpus import read_corpus
    from ralfit.edits.provenance import unseen_by
    from ralfit.model.source import model_folder
    from ralfit.progress import notice
    from ralfit.report.answers import check_output, write_answers
    from ralfit.report.terminal import print_metrics

    unwanted = {} if controls else dict(WITHOUT_CONTROLS)
    if "eval.ordinary" in options:
        unwanted.pop("eval.ordinary_limit", None)
    tuner, adapter = (
        Tuner(options=resolve(options=unwanted | options, **given).model_dump()),
        adapter and adapter.expanduser(),
    )
    if scores:
        check_output(scores := scores.expanduser())
    corpus = read_corpus(tuner.config.data, tuner.config.seed)
    for message in corpus.notices:
        notice(message)
    unseen = unseen_by(adapter, corpus.questions)
    model_folder(tuner.config.model, weights=False)
    from ralfit.evaluation.intervals import point_estimates
    from ralfit.evaluation.summary import by_category, pooled
    from ralfit.model.preparation import fitting

    questions = fitting(unseen, tuner.config)
    sets = pooled([tables := tuner.measure(questions, adapter)], questions)
    if scores:
        write_answers(tables, questions, scores)
    metrics, counts = (
        point_estimates(*sets.values()),
        {"questions": len(questions), "trained_on": len(corpus.questions) - len(unseen)},
    )
    if json:
        print_json({"metrics": metrics, **counts, "categories": by_category(sets, questions)})
    else:
        print_metrics(metrics, len(questions))


@click.command()
@RUN
@click.argument("questions", nargs=-1, required=True)
@click.option("--prompt", type=click.Choice(["primer", "instructed", "qa", "chat"]), help="Default: the run's.")
@click.option("--max-tokens", type=click.IntRange(1), default=64)
@JSON
def ask(run: str, questions: Sequence[str], prompt: str | None, max_tokens: int, json: bool) -> None:
    """Show the base and the tuned model's answers side by side."""
    from ralfit.api import Tuner
    from ralfit.report.terminal import print_answers
    from ralfit.storage.finished import finished_run

    if not all(texts := [text.strip() for text in questions]):
        raise InputError("a question must not be empty")
    done = finished_run(open_runs(), run)
    options = done.config.model_dump(include={"model", "runtime"}) | {"eval.prompt": prompt or done.config.eval.prompt}
    tuner = Tuner(options=options)
    rows = list(
        zip(texts, *(tuner.ask(texts, each, max_tokens) for each in (None, done.policies[0].path)), strict=True)
    )
    if json:
        print_json({"answers": [dict(zip(("question", "base", "tuned"), row, strict=True)) for row in rows]})
    else:
        print_answers(rows)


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
