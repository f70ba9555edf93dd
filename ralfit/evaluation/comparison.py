"""Several methods or settings on the same questions: each one's scores, and its paired differences from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ralfit.data.question import Question
from ralfit.evaluation.intervals import paired_intervals
from ralfit.evaluation.summary import TEST, Folds, point_estimates, pooled
from ralfit.evaluation.verdict import movement

Sets = Mapping[str, pd.DataFrame]


class Repeat(NamedTuple):
    seed: int
    questions: Sequence[Question]
    base: Folds
    tuned: Folds


@dataclass
class Entry:
    name: str
    label: str  # entries with one label have one base model
    against: str
    settings: dict[str, Any]
    costs: dict[str, float]
    repeats: Sequence[Repeat]  # empty if it failed


class _Scores(NamedTuple):
    sets: Sets  # a question that several seeds scored gets their mean
    by_seed: pd.DataFrame  # [seeds, metrics]

    @classmethod
    def of(cls, repeats: Sequence[Repeat], side: str) -> "_Scores":
        seeds = {each.seed: pooled(getattr(each, side), each.questions) for each in repeats}
        names = seeds[repeats[0].seed]
        sets = {name: pd.concat(each[name] for each in seeds.values()).groupby(level=0).mean() for name in names}
        return cls(sets, pd.DataFrame({seed: point_estimates(*each.values()) for seed, each in seeds.items()}).T)

    def row(self, intervals: Mapping[str, Any], side: str) -> dict[str, Any]:
        return {
            "metrics": point_estimates(*self.sets.values()),
            "intervals": {name: each[side] for name, each in intervals.items()},
            "seeds": {str(seed): values.dropna().to_dict() for seed, values in self.by_seed.iterrows()},
            "seed_sd": self.by_seed.std().dropna().to_dict(),
            "questions": len(self.sets[TEST]),
        }


def compare(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """A row for each distinct base model, then one for each entry."""
    tuned = {entry.name: _Scores.of(entry.repeats, "tuned") for entry in entries if entry.repeats}
    bases: dict[str, _Scores] = {}
    base_rows: dict[str, dict[str, Any]] = {}
    rows = []
    for entry in entries:
        row: dict[str, Any] = {"name": entry.name, "settings": entry.settings}
        rows.append(row)
        if not entry.repeats:
            row |= {"metrics": {}, "failed": True}
            continue
        own, base = tuned[entry.name], _Scores.of(entry.repeats, "base")
        label = next((label for label, known in bases.items() if known.by_seed.equals(base.by_seed)), entry.label)
        intervals = _intervals(bases.setdefault(label, base), own)
        base_rows.setdefault(label, base.row(intervals, "base"))
        row |= own.row(intervals, "tuned") | entry.costs | {"base": label, "gain": _changes(base, own, intervals)}
        if entry.against != entry.name and (rival := tuned.get(entry.against)):
            row |= {"against": entry.against, "difference": _changes(rival, own, _intervals(rival, own))}
    names = {label: f"base, {label}" if len(bases) > 1 else "base" for label in bases}
    rows = [row | {"base": names[row["base"]]} if "base" in row else row for row in rows]
    return [{"name": names[label]} | row for label, row in base_rows.items()] + rows


def _intervals(first: _Scores, second: _Scores) -> dict[str, Any]:
    """Only where both scored the same items."""
    intervals: dict[str, Any] = {}
    for name, table in first.sets.items():
        if name in second.sets and set(table.index) == set(second.sets[name].index):
            intervals |= paired_intervals(table, second.sets[name])
    return intervals


def _changes(first: _Scores, second: _Scores, intervals: Mapping[str, Any]) -> dict[str, Any]:
    """`moved` is 1 or -1 beyond noise. The interval covers the draw of questions only, so every seed must agree too."""
    before, after = (point_estimates(*each.sets.values()) for each in (first, second))
    changes = {}
    for name, interval in intervals.items():
        by_seed, sign = (second.by_seed[name] - first.by_seed[name]).dropna(), movement(interval)
        changes[name] = {
            "value": after[name] - before[name],
            "interval": interval["change"],
            "seeds": by_seed.tolist(),
            "moved": sign if (by_seed * sign > 0).all() else 0,
        }
    return changes
