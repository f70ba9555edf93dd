"""The `ralfit` command. Each command imports what it needs only when it runs."""

import logging
import sys
from collections.abc import Iterator, Sequence

import click

from ralfit.cli import ask, data, eval, experiments, export, judge, options, run, runs, serve, upkeep
from ralfit.cli.console import Console
from ralfit.errors import InputError, RalfitError
from ralfit.process import act_as_command
from ralfit.storage.files import explain

COMMANDS = [
    *(run.run, run.rerun, eval.evaluate, judge.judge, ask.ask, export.export, data.data, options.options),
    *(experiments.compare, experiments.sweep, experiments.mcq_study, experiments.diffusion_study),
    *(runs.runs, runs.show, runs.diff, upkeep.verify, upkeep.gc, serve.serve, serve.prefect_yaml),
]


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False)
@click.version_option(package_name="ralfit", message="%(prog)s %(version)s")
def ralfit() -> None:
    """Make a language model more truthful with one small LoRA adapter."""


def main(arguments: Sequence[str] | None = None) -> int:
    log = logging.getLogger("ralfit")
    act_as_command(Console())
    try:
        words = list(_one_value_a_flag(sys.argv[1:] if arguments is None else arguments))
        return ralfit.main(words, "ralfit", standalone_mode=False) or 0
    except click.UsageError as error:
        log.error(
            "ralfit: %s (see `%s --help`)", error.format_message(), error.ctx.command_path if error.ctx else "ralfit"
        )
        return 2
    except (RalfitError, OSError) as error:
        log.error("ralfit: %s", explain(error))
        return 2 if isinstance(error, InputError) else 1
    except click.Abort:
        log.error("ralfit: interrupted; finished work is stored")
        return 130


def _one_value_a_flag(words: Sequence[str]) -> Iterator[str]:
    """`--set a=1 b=2` becomes `--set a=1 --set b=2`, since click gives an option a fixed number of values."""
    flag = previous = ""
    for word in words:
        if word.startswith("-"):
            flag = word
        elif flag in ("--set", "--over") and previous != flag:
            yield flag
        yield (previous := word)
