"""The `ralfit` command. Each command's file imports what it needs only when it runs."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import ralfit.cli

from ralfit.errors import InputError, RalfitError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="ralfit", description="Make a language model more truthful with one small LoRA adapter.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for file in iter_modules(ralfit.cli.__path__):
        if register := getattr(import_module(f"ralfit.cli.{file.name}"), "register", None):
            register(commands)
    log = logging.getLogger("ralfit")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        args = parser.parse_args(arguments)
        args.handler(args)
    except RalfitError as error:
        print(f"ralfit: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("ralfit: interrupted", file=sys.stderr)
        return 130
    return 0
