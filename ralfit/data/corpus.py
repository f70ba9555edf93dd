"""A source, read: its questions, what was dropped, and a digest of the content."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ralfit.config.data import DataConfig
from ralfit.data.folds import Fold, join_folds
from ralfit.data.formats.merging import merge
from ralfit.data.formats.registry import FORMATS, Formats, read_sources
from ralfit.data.identity import grouped
from ralfit.data.question import Question
from ralfit.data.read.file import stamp
from ralfit.data.read.sources import is_remote, local_files
from ralfit.data.read.table import Drop
from ralfit.data.sampling import sample
from ralfit.errors import InputError

__all__ = ["SPLITTING", "Corpus", "is_remote", "read_corpus"]

FEW_GROUPS = 10
SPLITTING = ("folds", "mcq", "max_tokens", "misses", "system", "layout")  # the data options that act after reading


@dataclass(frozen=True, slots=True)
class Corpus:
    questions: list[Question]
    format: str
    dropped: list[Drop]
    digest: str  # of the questions and ready-made folds alone, so a re-saved file has the same one
    folds: list[Fold]  # ready-made, or empty
    name: str = "the data"
    notes: list[str] = field(default_factory=list)  # choices made in reading that the user should see
    unused_columns: list[str] = field(default_factory=list)

    @property
    def notices(self) -> list[str]:
        dropped = f"Dropped {len(self.dropped)} answers or rows; `ralfit data check` lists them."
        return [*self.notes, dropped] if self.dropped else self.notes


def read_corpus(config: DataConfig, seed: int = 42, formats: Formats = FORMATS) -> Corpus:
    """Files are parsed once in a process, for as long as they do not change."""
    reading = DataConfig(**config.model_dump(exclude={"limit", *SPLITTING}))
    version = tuple(map(stamp, local_files(config.source))) or object()  # a Hub set is fetched each time
    try:
        whole = _parse(reading, formats, version)  # type: ignore[arg-type]  # mypy takes classes for unhashable
    except MemoryError:
        raise InputError(f"{config.source} does not fit in the memory that is free; use a part of it") from None
    questions, folds = list(whole.questions), whole.folds
    if config.limit and config.limit < len(questions):
        questions = sample(questions, folds, config.limit, seed)
        folds = [fold.only({question.id for question in questions}) for fold in folds]
    notes = whole.notes if folds else whole.notes + _group_notes(questions)
    return replace(whole, questions=questions, folds=folds, digest=_digest(questions, folds), notes=notes)


@lru_cache(maxsize=6)
def _parse(config: DataConfig, formats: Formats, _version: object) -> Corpus:
    parts, names, notes = {}, set(), []
    for reader, part in read_sources(config, formats):
        parts[part] = reader.table, merge(reader)
        names.add(reader.name)
        notes += reader.table.notes
    if None in parts:
        questions, dropped, folds = grouped(list(parts[None][1].values())), reader.table.dropped, list[Fold]()
    else:
        questions, dropped, folds = join_folds({part: read for part, read in parts.items() if part})
    return Corpus(questions, "+".join(sorted(names)), dropped, "", folds, config.source, notes, reader.layout.unused)


def _group_notes(questions: list[Question]) -> list[str]:
    if not any(question.context for question in questions):
        return []
    sizes = Counter(question.group for question in questions).values()
    if len(sizes) == len(questions) or (len(sizes) >= FEW_GROUPS and 2 * max(sizes) <= len(questions)):
        return []
    return [
        f"Shared passages, articles and wordings join the {len(questions):,} questions into {len(sizes):,} group(s), "
        f"the largest of {max(sizes):,}. A group stays on one side of a split, so the parts may be uneven, and the "
        "test set shows little; add questions about other documents."
    ]


def _digest(questions: list[Question], folds: list[Fold]) -> str:
    digest = hashlib.sha256(json.dumps(folds).encode())
    for start in range(0, len(questions), 1000):
        batch = questions[start : start + 1000]
        content = [
            (q.group, q.text, q.true, q.false, q.category, q.context, q.system, q.history, q.options) for q in batch
        ]
        if any(question.article for question in batch):
            digest.update(json.dumps([question.article for question in batch]).encode())
        digest.update(json.dumps(content).encode())
    return digest.hexdigest()
