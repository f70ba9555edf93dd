"""A source, read: its questions, what was dropped, and a digest of the content."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, field

from ralfit.config.data import DataConfig
from ralfit.data.formats.layout import recognise
from ralfit.data.formats.merging import Drop, Merged, merge
from ralfit.data.formats.readers import read_entries
from ralfit.data.formats.ready_made import join_folds
from ralfit.data.identity import shuffled
from ralfit.data.question import Question
from ralfit.data.read.sources import is_remote, read_tables
from ralfit.data.read.table import Table
from ralfit.data.splits import Fold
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


def read_corpus(config: DataConfig, seed: int = 42) -> Corpus:
    parts, formats, notes = {}, set(), []
    for table, part in read_tables(config):
        format_, parts[part] = _read_table(table, config)
        formats.add(format_)
        notes += table.notes
    if None in parts:
        questions, dropped, folds = list(parts[None].questions.values()), parts[None].dropped, list[Fold]()
    else:
        questions, dropped, folds = join_folds({part: merged for part, merged in parts.items() if part})
    if config.limit and config.limit < len(questions):
        questions, folds = _sample(questions, folds, config.limit, seed)
    return Corpus(questions, "+".join(sorted(formats)), dropped, _digest(questions, folds), folds, config.source, notes)


def _read_table(table: Table, config: DataConfig) -> tuple[str, Merged]:
    if not table.rows:
        raise InputError(f"{table.name} has no rows of questions")
    try:
        layout = recognise(table.columns, config.columns)
    except InputError as error:
        raise InputError(f"{table.name}, row {table.rows[0][0]}: {error}") from None
    merged = merge(table.name, read_entries(table, layout, config))
    if not merged.questions:
        first = merged.dropped[0]
        raise InputError(f"{table.name} has no usable question; row {first.row}: {first.reason}")
    return layout.format, merged


def _sample(questions: list[Question], folds: list[Fold], limit: int, seed: int) -> tuple[list[Question], list[Fold]]:
    """Stratified by the part that a question has in each ready-made fold, so that a small sample empties none."""
    parts = [set(ids) for fold in folds for ids in (fold.train, fold.validation, fold.test)]
    strata = {q.id: tuple(q.id in part for part in parts) for q in shuffled(questions, seed, "limit")}
    sizes, seen, depth = Counter(strata.values()), Counter[tuple[bool, ...]](), {}
    for id_, stratum in strata.items():
        depth[id_] = seen[stratum] / sizes[stratum]
        seen[stratum] += 1
    kept = set(sorted(depth, key=depth.__getitem__)[:limit])
    folds = [Fold(*(tuple(filter(kept.__contains__, ids)) for ids in (f.train, f.validation, f.test))) for f in folds]
    return [question for question in questions if question.id in kept], folds


def _digest(questions: list[Question], folds: list[Fold]) -> str:
    digest = hashlib.sha256(json.dumps([(fold.train, fold.validation, fold.test) for fold in folds]).encode())
    for start in range(0, len(questions), 1000):
        batch = questions[start : start + 1000]
        content = [
            (q.group, q.text, q.true, q.false, q.category, q.context, q.system, q.history, q.options) for q in batch
        ]
        digest.update(json.dumps(content).encode())
    return digest.hexdigest()
