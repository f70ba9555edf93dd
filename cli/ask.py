"""`ralfit ask`."""

import math
import os.path
from collections.abc import Sequence
from pathlib import Path

import click

from ralfit.cli.common import JSON, RUN, open_runs, print_json
from ralfit.errors import InputError


@click.command()
@RUN
@click.argument("questions", nargs=-1, required=True)
@click.option("--context", default="", metavar="TEXT|FILE", help="The passage that the questions are about.")
@click.option("--system", help="A system prompt. Default: the run's.")
@click.option("--prompt", type=click.Choice(["primer", "instructed", "qa", "chat"]), help="Default: chat, if possible.")
@click.option("--max-tokens", type=click.IntRange(1, 4096), default=64, help="Default: 64.")
@JSON
def ask(
    run: str,
    questions: Sequence[str],
    context: str,
    system: str | None,
    prompt: str | None,
    max_tokens: int,
    json: bool,
) -> None:
    """Show the base and the tuned model's answers side by side, the tuned one's with its chance of being right."""
    from ralfit.api import Tuner
    from ralfit.data.read.file import File
    from ralfit.probing.chances import ChanceProbe
    from ralfit.report.chances import with_chance
    from ralfit.report.terminal import print_answers
    from ralfit.storage.finished import finished_run

    if not all(texts := [text.strip() for text in questions]):
        raise InputError("a question must not be empty")
    if os.path.isfile(context):  # noqa: PTH113  (Path raises on a long text)
        context = File(Path(context)).text()
    elif Path(context).suffix in (".txt", ".md") and not context.split()[1:]:
        raise InputError(f"--context looks like a file's name, and there is no {context}")
    done = finished_run(open_runs(), run)
    changes = {"eval.generate_tokens": max_tokens} | ({"data.system": system} if system else {})
    tuner = Tuner(options=done.serving_options | changes)
    adapter, context = done.policies[0].path, context.strip()
    base, tuned = (tuner.ask(texts, each, context, prompt) for each in (None, adapter))
    chances = [math.nan] * len(texts)
    if done.chances and prompt in (None, tuner.lm.encoder.written_style):  # the probe knows no other prompt
        chances = tuner.chances(texts, tuned, adapter, ChanceProbe.read(done.chances.path), context)
    if json:
        rows = zip(texts, base, tuned, (None if math.isnan(each) else each for each in chances), strict=True)
        print_json({"answers": [dict(zip(("question", "base", "tuned", "chance"), row, strict=True)) for row in rows]})
    else:
        print_answers(zip(texts, base, map(with_chance, tuned, chances), strict=True))
