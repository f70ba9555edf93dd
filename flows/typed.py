"""Options as a person types them, on the command line or in the run form."""

import json
import re
from collections.abc import Iterable, Sequence

from ralfit.errors import InputError

_VALUE = re.compile(r"\[[^\]]*\]|[^,]+")  # a comma inside a list belongs to the list


def split_settings(settings: Iterable[str]) -> list[tuple[str, str]]:
    if bad := [each for each in settings if "=" not in each]:
        raise InputError(f"expected section.key=value, not {bad[0]!r}")
    return [(key.strip(), text) for key, text in (each.split("=", 1) for each in settings)]


def parse_value(text: str) -> object:
    """Lists and null are JSON. The rest stays text for the schema to convert, so a column may be named 1."""
    try:
        return json.loads(text) if text == "null" or text.startswith(("[", '{"')) else text
    except (ValueError, RecursionError):
        raise InputError(f'{text[:60]} is not JSON; write a list as ["a", "b"]') from None


def listed(text: str) -> list[str]:
    if not (values := [each.strip() for each in _VALUE.findall(text) if each.strip()]):
        raise InputError(f"expected values with commas between them, not {text!r}")
    return values


def parse_over(settings: Sequence[str]) -> dict[str, list[object]]:
    """Each is `key=v1,v2`."""
    over = {key: list(map(parse_value, listed(text))) for key, text in split_settings(settings)}
    if len(over) < len(settings):
        raise InputError("an option is given to --over twice; list its values with commas")
    return over
