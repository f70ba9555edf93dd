"""Users' text on a terminal."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """Escape what a terminal would obey, or could not encode, so that a file's text is only ever shown."""
    shown = "".join(char if char.isprintable() or char in "\n\xa0" else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def one_line(value: object) -> str:
    return printable(" ".join(str(value).splitlines()))


def print_table(rows: Iterable[Iterable[object]]) -> None:
    """Plain columns that are never wrapped or cut, so that ids and paths can be copied."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(one_line("-" if cell is None else cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=100_000).print(table)
