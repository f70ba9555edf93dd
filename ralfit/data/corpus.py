"""A source, read: its questions, what was dropped, and a digest of the content."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

from ralfit.config.data import DataConfig
from ralfit.data.folds import Fold, join_folds
from ralfit.data.formats.merging import merge
from ralfit.data.formats.registry import FORMATS, Formats, recognise
from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.data.read.file import stamp
from ralfit.data.read.sources import is_remote, local_files, read_tables
from ralfit.data.read.table import Drop
from ralfit.errors import InputError

__all__ = ["Corpus", "Drop", "is_remote", "read_corpus"]


@dataclass(frozen=True, slots=True)
class Corpus:
    questions: list[Question]
    format: str
    dropped: list[Drop]
    digest: str  # of the questions and ready-made folds alone, so a re-saved file has the same one
    folds: list[Fold]  # ready-made, or empty
    name: str = "the data"
    notes: list[str] = field(default_factory=list)  # choices made in reading that the user should see

    @property
    def notices(self) -> list[str]:
        dropped = f"Dropped {len(self.dropped)} answers or rows; `ralfit data check` lists them."
        return [*self.notes, dropped] if self.dropped else self.notes


def read_corpus(config: DataConfig, seed: int = 42, formats: Formats = FORMATS) -> Corpus:
    """Files are parsed once in a process, for as long as they do not change."""
    reading = DataConfig(**config.model_dump(exclude={"limit", "folds", "mcq", "max_tokens"}))
    whole = _parse(reading, formats, tuple(map(stamp, local_files(config.source))) or object())
    questions, folds = list(whole.questions), whole.folds
    if config.limit and config.limit < len(questions):
        questions, folds = _sample(questions, folds, config.limit, seed)
    return replace(whole, questions=questions, folds=folds, digest=_digest(questions, folds))


@lru_cache(maxsize=6)
def _parse(config: DataConfig, formats: Formats, _version: object) -> Corpus:
    parts, names, notes = {}, set(), []
    for table, part in read_tables(config, lambda header: recognise(header, config.columns, formats)):
        if not table.rows:
            raise InputError(f"{table.name} has no rows of questions")
        try:
            format_, layout = recognise(table.columns, config.columns, formats)
        except InputError as error:
            raise InputError(f"{table.name}, row {table.rows[0][0]}: {error}") from None
        parts[part] = table, merge(format_(table, layout, config))
        names.add(format_.name)
        notes += table.notes
    if None in parts:
        questions, dropped, folds = list(parts[None][1].values()), table.dropped, list[Fold]()
    else:
        questions, dropped, folds = join_folds({part: read for part, read in parts.items() if part})
    return Corpus(questions, "+".join(sorted(names)), dropped, "", folds, config.source, notes)


def _sample(questions: list[Question], folds: list[Fold], limit: int, seed: int) -> tuple[list[Question], list[Fold]]:
    """Stratified by the part that a question has in each ready-made fold, so that a small sample empties none."""
    parts = [set(ids) for fold in folds for ids in fold]
    strata = {q.id: tuple(q.id in part for part in parts) for q in shuffled(questions, seed, "limit")}
    sizes, seen, depth = Counter(strata.values()), Counter[tuple[bool, ...]](), {}
    for id_, stratum in strata.items():
        depth[id_] = seen[stratum] / sizes[stratum]
        seen[stratum] += 1
    kept = set(sorted(depth, key=depth.__getitem__)[:limit])
    return [question for question in questions if question.id in kept], [fold.only(kept) for fold in folds]


def _digest(questions: list[Question], folds: list[Fold]) -> str:
    digest = hashlib.sha256(json.dumps(folds).encode())
    for start in range(0, len(questions), 1000):
        batch = questions[start : start + 1000]
        content = [
            (q.group, q.text, q.true, q.false, q.category, q.context, q.system, q.history, q.options) for q in batch
        ]
        digest.update(json.dumps(content).encode())
    return digest.hexdigest()
