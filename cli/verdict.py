"""`--require good`, which makes a command a gate in CI."""

import click

from ralfit.evaluation.results import Summary

NOT_GOOD = 3
REQUIRE = click.option(
    "--require", type=click.Choice(["good"]), help=f"Exit with {NOT_GOOD} unless the verdict is this."
)


def exit_code(summary: Summary, required: str | None) -> int:
    return NOT_GOOD if required and summary["verdict"]["grade"] != required else 0
