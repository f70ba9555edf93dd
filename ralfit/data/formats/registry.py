"""Every format. A new one is a new file in this folder, and a line in FORMATS."""

from ralfit.config.data import Columns
from ralfit.data.formats import answers, commonsense, labelled, options, preference
from ralfit.data.formats.format import Format
from ralfit.data.formats.layout import Layout, assign_roles, lacking, plain
from ralfit.data.read.table import quoted
from ralfit.errors import InputError

Formats = tuple[type[Format], ...]

# The first that matches a table's columns reads it.
FORMATS: Formats = (
    preference.Preference,
    answers.McTargets,
    answers.Answers,
    options.Options,
    commonsense.Commonsense,
    labelled.Labelled,
    labelled.TrueFalse,
)


def recognise(header: list[str], named: Columns, formats: Formats) -> tuple[type[Format], Layout]:
    """Raises an InputError that says what is missing; the caller adds the file."""
    header = [name for name in header if name]
    layout = assign_roles(header, named)
    format_ = next((format_ for format_ in formats if format_.matches(layout)), None)
    if format_ is None:
        raise lacking(layout, header)
    for column in (column for columns in layout.values() for column in columns):
        if sum(plain(name) == plain(column) for name in header) > 1:
            raise InputError(f"two columns are named {quoted(column)}; rename or remove one")
    return format_, layout
