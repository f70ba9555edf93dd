"""`ralfit options`."""

from json import dumps

import click

from ralfit.cli.common import JSON, print_json
from ralfit.errors import InputError
from ralfit.report.text import print_table


@click.command()
@click.argument("word", default="")
@click.option("--recipe", default="default", help="Show this recipe's values.")
@JSON
def options(word: str, recipe: str, json: bool) -> None:
    """List the keys of --set, or those whose name or meaning holds WORD."""
    from ralfit.config import resolve

    rows = [each for each in resolve(recipe).described() if word.lower() in f"{each.key} {each.meaning}".lower()]
    if not rows:
        raise InputError(f"no option mentions {word!r}")
    if json:
        print_json({"options": [each._asdict() for each in rows]})
    else:
        print_table([each.key, dumps(each.value), each.meaning] for each in rows)
