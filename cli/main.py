"""The `ralfit` command. Each command's file imports what it needs only when it runs."""

import argparse
import logging
import signal
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import ralfit.cli
from ralfit.cli.console import Console
from ralfit.errors import InputError, RalfitError
from ralfit.storage.files import explain


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="ralfit", description="Make a language model more truthful with one small LoRA adapter.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    names = sorted((file.name for file in iter_modules(ralfit.cli.__path__)), key=lambda name: name != "run")
    for name in names:
        if register := getattr(import_module(f"ralfit.cli.{name}"), "register", None):
            register(commands)
    log = logging.getLogger("ralfit")
    log.handlers, log.propagate = [Console()], False
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # or Prefect complains of every batch of lines that a dead server misses
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    try:
        args = parser.parse_args(arguments)
        args.handler(args)
    except BrokenPipeError:  # as in `ralfit runs | head`
        return 141
    except (RalfitError, OSError) as error:
        log.error("ralfit: %s", explain(error))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        log.error("ralfit: interrupted; finished work is stored")
        return 130
    return 0
