"""Every format. A new one is a new file in this folder, and a line in FORMATS."""

from collections import Counter
from collections.abc import Iterator

from ralfit.config.data import DataConfig
from ralfit.data.formats import answers, commonsense, labelled, options, preference
from ralfit.data.formats.format import Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.formats.nested import flattened
from ralfit.data.read.sources import Part, read_tables
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError

Formats = tuple[type[Format], ...]

# The first that matches a table's columns reads it.
FORMATS: Formats = (
    preference.Preference,
    answers.McTargets,
    answers.Answers,
    options.Options,
    commonsense.Commonsense,
    labelled.Chat,
    labelled.Labelled,
    labelled.TrueFalse,
    answers.RightAnswers,
)


def read_sources(config: DataConfig, formats: Formats, response: str = "") -> Iterator[tuple[Format, Part | None]]:
    """A reader for each of the source's tables. `response` names a column that plays no other role."""

    def recognise(table: Table) -> tuple[type[Format], Layout]:
        layout = Layout(table, config.columns, response)
        candidates = (answers.Unanswerable,) if config.unanswerable else formats
        format_ = next((format_ for format_ in candidates if format_.matches(layout)), None)
        if format_ is None:
            raise layout.lacking()
        counts = Counter(map(plain, layout.header))
        if twice := [column for columns in layout.values() for column in columns if counts[plain(column)] > 1]:
            raise InputError(f"two columns are named {quoted(twice[0])}; rename or remove one")
        return format_, layout

    for table, part in read_tables(config, lambda header: recognise(Table("", header))):
        if not table.rows or not (table := flattened(table)).rows:
            raise InputError(f"{table.name} has no rows of questions")
        try:
            format_, layout = recognise(table)
        except InputError as error:
            raise InputError(f"{table.name}, row {table.rows[0][0]}: {error}") from None
        yield format_(table, layout, config), part
