"""Options and output that several commands share."""

import argparse
import json
from collections.abc import Iterable, Sequence

from ralfit.cli.console import one_line
from ralfit.errors import InputError


def add_set_and_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="SECTION.KEY=VALUE", help="change any option"
    )
    add_json(parser)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def overrides(args: argparse.Namespace) -> dict[str, object]:
    return {key: parse_value(text) for key, text in map(split_setting, args.set)}


def split_setting(setting: str) -> tuple[str, str]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"expected section.key=value, not {setting!r}")
    return key.strip(), text


def parse_value(text: str) -> object:
    """Lists and null are JSON. The rest stays text for the schema to convert, so a column may be named 1."""
    if text != "null" and not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError:
        raise InputError(f'{text} is not JSON; write a list as ["a", "b"]') from None


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def add_run_name(parser: argparse.ArgumentParser, name: str = "run") -> None:
    parser.add_argument(name, metavar="RUN", help="a run's id, a unique start or end of one, or `last`")


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, so that ids and paths can be copied."""
    cells = [[one_line("-" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
