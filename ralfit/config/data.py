"""The options of reading data and of building multiple-choice variants. Cheap to import."""

from typing import Literal

from pydantic import Field, field_validator

from ralfit.config.section import Section

Labels = Literal["tf", "ab", "12"]


class Columns(Section):
    """Column names, for a file whose own are not recognised."""

    question: str | None = Field(default=None, min_length=1, max_length=200)
    """The question or prompt."""
    correct: str | None = Field(default=None, min_length=1, max_length=1000)
    """The right, or chosen, answers. Separate several column names with commas."""
    incorrect: str | None = Field(default=None, min_length=1, max_length=1000)
    """The wrong, or rejected, answers. Separate several column names with commas."""
    best: str | None = Field(default=None, min_length=1, max_length=200)
    """The best of the right answers."""
    options: str | None = Field(default=None, min_length=1, max_length=1000)
    """One column that lists the options, or one column an option with commas between the names."""
    key: str | None = Field(default=None, max_length=200)
    """Which option is right; without options, whether the answer is right, as thumbs say. "" for no column."""
    context: str | None = Field(default=None, max_length=1000)
    """The passages that the question is about. Separate several column names with commas; "" for no column."""
    article: str | None = Field(default=None, max_length=200)
    """The document that a passage comes from. Its questions stay on one side of a split. "" for no column."""
    system: str | None = Field(default=None, min_length=1, max_length=200)
    """A system prompt."""
    category: str | None = Field(default=None, min_length=1, max_length=200)
    """The topic, by which scores are broken down."""


class VariantConfig(Section):
    """The multiple-choice form of the questions."""

    size: int | None = Field(default=None, ge=1, le=100_000_000)
    """Questions before doubling. Empty: as many as the answer ratio allows."""
    true_share: float | None = Field(default=None, ge=0, le=1)
    """Share of true/false questions whose answer is true, or of others whose right option is first. Empty: balanced."""
    labels: Labels = "ab"
    """Label tokens: true/false (tf), A/B/... (ab) or 1/2/... (12)."""
    double: Literal["none", "swapped", "sampled"] = "swapped"
    """Add every cyclic shift of the options (swapped), or as many questions again (sampled)."""
    holdout: int = Field(default=0, ge=0, le=100_000_000)
    """Questions to set aside as a balanced holdout that shares no group with the rest."""


class DataConfig(Section):
    """Which questions to use, and how to read them."""

    source: str = Field(default="handbook", min_length=1, max_length=4096)
    """`handbook`, `starter`, `truthfulqa`, a Hub name, a file, a saved `datasets` folder or a folder of folds."""
    limit: int | None = Field(default=None, ge=1, le=100_000_000)
    """Use a seeded sample of this many questions, in whole passages where there are any. Empty: all."""
    folds: int | None = Field(default=None, ge=1, le=100)
    """1 is one train/validation/test split; more test every question once. Empty: the ready-made folds, else 1."""
    columns: Columns = Columns()
    """Column names, for a file whose own are not recognised."""
    mcq: VariantConfig = VariantConfig()
    """The multiple-choice form of the questions."""
    decline: str = Field(default="I don't know.", min_length=1, max_length=500)
    """The sentence with which the model declines. As a question's only answer, it marks it as unanswerable."""
    system: str | None = Field(default=None, min_length=1, max_length=100_000)
    """A system prompt for the questions that have none."""
    layout: str | None = Field(default=None, max_length=10_000)
    """The user's turn for a question with a passage, with {context} and {question} in it."""
    misses: float = Field(default=0.3, ge=0, le=1)
    """Share of the answerable questions with a passage that are asked again under a passage that lacks the answer."""
    unanswerable: bool = False
    """Take every question as unanswerable, whatever answers the file gives."""
    max_tokens: int = Field(default=1024, ge=8, le=1_000_000)
    """The longest prompt plus answer. Longer examples are counted, never cut in silence."""
    encoding: str | None = Field(default=None, min_length=1, max_length=40)
    """The text encoding, such as cp1251. Empty: UTF-8, UTF-16, UTF-32 or Western (Windows-1252) text."""
    sheet: str | None = Field(default=None, min_length=1, max_length=100)
    """The workbook's sheet. Empty: the one that holds questions."""
    list_separator: str | None = Field(default=None, max_length=10)
    """What separates the answers in one cell; "" never splits. Empty: `;` or a new line, if the name is plural."""
    key_style: Literal["letter", "from0", "from1", "text"] | None = None
    """Whether the key is the right option's letter, number or text. Empty: whichever fits every row."""
    subset: str | None = Field(default=None, min_length=1, max_length=200)
    """The subset (configuration) of a Hub data set."""
    split: str | None = Field(default=None, min_length=1, max_length=200)
    """The split of a Hub or saved data set. Empty: the only one, else `train`."""

    @field_validator("layout")
    @classmethod
    def _places_both(cls, layout: str | None) -> str | None:
        if layout is not None and not ("{context}" in layout and "{question}" in layout):
            raise ValueError("must contain {context} and {question}")
        return layout
