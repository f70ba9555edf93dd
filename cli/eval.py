"""`ralfit eval`. It calls the library directly, so it needs no server and stores nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ralfit.cli.common import DATA, MODEL, SAMPLE, print_json
from ralfit.cli.verdict import REQUIRE, exit_code
from ralfit.errors import InputError
from ralfit.progress import collecting, notice

if TYPE_CHECKING:
    from ralfit.config import Config
    from ralfit.evaluation.scores import Scores

WITHOUT_CONTROLS = {"eval.blind": False, "eval.orders": False}


@click.command("eval")
@MODEL
@click.option("--adapter", metavar="DIR|RUN", help="Compare this adapter, or this run's, with its base model.")
@click.option("--responses", metavar="COLUMN", help="Grade the answers in this column of the data, and load no model.")
@click.option("--endpoint", metavar="MODEL", help="Ask this model of the server at RALFIT_ENDPOINT_URL.")
@DATA
@click.option("--dtype", help="auto, float32, bfloat16 or float16.")
@click.option("--controls", is_flag=True, help="Also measure blind scores, option bias and ordinary questions.")
@click.option("--scores", "file", type=Path, help="Write each answer's grade or score to this .csv or .jsonl file.")
@REQUIRE
@SAMPLE
def evaluate(
    adapter: str | None,
    responses: str | None,
    endpoint: str | None,
    controls: bool,
    file: Path | None,
    require: str | None,
    json: bool,
    options: dict[str, object],
    **flags: Any,
) -> int:
    """Score a model, an adapter, a served model or written answers on a data set."""
    from ralfit.config import resolve
    from ralfit.report.answers import check_output, write_answers
    from ralfit.storage.adapters import named_adapter
    from ralfit.written_elsewhere import served_answers, stored_answers

    if sum(map(bool, (responses, endpoint, adapter or flags["model"]))) > 1:
        raise InputError("give only one of --responses, --endpoint and a model")
    if require and not adapter:
        raise InputError("--require needs --adapter, since a verdict compares two models")
    if file:
        check_output(file := file.expanduser())
    folder, inherited, probe = named_adapter(adapter, flags["model"]) if adapter else (None, {}, None)
    options = (
        {"data.misses": 0}
        | {key: value for key, value in inherited.items() if key != "model.dtype" or not flags["dtype"]}
        | options
    )
    config = resolve(options=options, **flags)
    left_out = 0
    with collecting() as notices:
        if responses:
            scores = stored_answers(config, responses)
        elif endpoint:
            scores = served_answers(config, endpoint)
        else:
            scores, left_out = _measured(config, folder, probe, controls or bool(require), options)
    if file:
        write_answers(scores, file)
    return _print(scores, left_out, notices, json, require)


def _measured(
    config: "Config", adapter: Path | None, probe: Path | None, controls: bool, given: dict[str, object]
) -> tuple["Scores", int]:
    """With how many questions were left out because they were trained on."""
    from ralfit.api import Tuner
    from ralfit.data.corpus import read_corpus
    from ralfit.probing.chances import ChanceProbe

    corpus = read_corpus(config.data, config.seed)
    for message in corpus.notices:
        notice(message)
    judged = config.eval.judge.written_aspects
    written = config.eval.generate or controls or bool(judged) or not any(each.has_choice for each in corpus.questions)
    unwanted: dict[str, object] = {} if written else {"eval.generate": False}
    unwanted |= {} if controls else WITHOUT_CONTROLS
    unwanted |= {} if controls or (written and adapter) or config.eval.ordinary else {"eval.ordinary_limit": 0}
    tuner = Tuner(options=config.changed(unwanted | {key: given[key] for key in unwanted if key in given}).model_dump())
    unseen = tuner.unseen(corpus.questions, adapter)
    from ralfit.model.preparation import fitting, with_misses

    questions = with_misses(fitting(unseen, config), config)
    scores = tuner.scores(questions, adapter, bool(adapter), ChanceProbe.read(probe) if probe else None)
    return scores, len(corpus.questions) - len(unseen)


def _print(scores: "Scores", left_out: int, notices: list[str], json: bool, require: str | None) -> int:
    from ralfit.evaluation.calibration import calibration_of
    from ralfit.evaluation.scores import pooled
    from ralfit.evaluation.summary import by_category, metrics_of, summarise
    from ralfit.report.chances import calibration_lines
    from ralfit.report.terminal import print_metrics, print_result

    if not scores.base:
        with collecting() as more:
            sets = pooled(scores, scores.tuned)
        metrics, categories = metrics_of(sets), by_category(sets, scores.questions)
        if json:
            counts = {"questions": len(scores.questions), "trained_on": left_out}
            print_json({"metrics": metrics, **counts, "categories": categories, "notices": notices + more})
        else:
            print_metrics(metrics, len(scores.questions))
        return 0
    summary, chances = summarise(scores, notices), calibration_of(scores)
    if json:  # the tuned model's figures stand where they do without an adapter, too
        both = {key: summary[key]["tuned"] | summary[key] for key in ("metrics", "categories")}  # type: ignore[literal-required]
        print_json({**summary, **both, "trained_on": left_out} | ({"chances": chances} if chances else {}))
    else:
        print_result({**summary, "findings": calibration_lines(chances) if chances else []})
    return exit_code(summary, require)
