"""Several methods or settings on the same questions: each one's scores, and its paired differences from another's."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from ralfit.evaluation.intervals import point_estimates
from ralfit.evaluation.results import Change, Interval, Row
from ralfit.evaluation.summary import TEST, ItemSets, Scores, intervals_between, pooled
from ralfit.evaluation.verdict import movement


class Entry(NamedTuple):
    row: Row  # its name, settings and costs
    against: str
    seeds: Mapping[int, Scores]  # empty if it failed


class _Side:
    """The base or the tuned model under every seed. A question that several seeds scored gets their mean."""

    def __init__(self, seeds: Mapping[int, Scores], side: Literal["base", "tuned"]) -> None:
        each = {seed: pooled(getattr(scores, side), scores.questions) for seed, scores in seeds.items()}
        self.side, names = side, next(iter(each.values()))
        self.sets: ItemSets = {n: pd.concat(sets[n] for sets in each.values()).groupby(level=0).mean() for n in names}
        self.metrics = point_estimates(*self.sets.values())
        self.by_seed = pd.DataFrame({seed: point_estimates(*sets.values()) for seed, sets in each.items()}).T

    def row(self, intervals: Mapping[str, Interval]) -> Row:
        return Row(
            metrics=self.metrics,
            intervals={name: each[self.side] for name, each in intervals.items()},
            seeds={str(seed): values.dropna().to_dict() for seed, values in self.by_seed.iterrows()},
            seed_sd=self.by_seed.std().dropna().to_dict(),
            questions=len(self.sets[TEST]),
        )

    def changes_from(self, other: "_Side", intervals: Mapping[str, Interval]) -> dict[str, Change]:
        """An interval covers the draw of questions only, so to be beyond noise every seed must agree too."""
        changes = {}
        for name, interval in intervals.items():
            by_seed, sign = (self.by_seed[name] - other.by_seed[name]).dropna(), movement(interval)
            value, moved = self.metrics[name] - other.metrics[name], sign if (by_seed * sign > 0).all() else 0
            changes[name] = Change(value=value, interval=interval["change"], seeds=by_seed.tolist(), moved=moved)
        return changes


def compare(entries: Sequence[Entry]) -> list[Row]:
    """A row for each distinct base model, then one for each entry."""
    done = {entry.row["name"]: entry for entry in entries if entry.seeds}
    tuned, bases = ({name: _Side(each.seeds, side) for name, each in done.items()} for side in ("tuned", "base"))
    first_user = {name: next(n for n in bases if bases[n].by_seed.equals(bases[name].by_seed)) for name in bases}
    base_rows: dict[str, Row] = {}
    rows = {entry.row["name"]: entry.row | Row(metrics={}, failed=True) for entry in entries}
    for name, (row, against, _) in done.items():
        own, base, intervals = tuned[name], bases[name], intervals_between(bases[name].sets, tuned[name].sets)
        base_name = f"base, {first_user[name]}" if len(set(first_user.values())) > 1 else "base"
        base_rows.setdefault(base_name, Row(name=base_name) | base.row(intervals))
        rows[name] = row | own.row(intervals) | Row(base=base_name, gain=own.changes_from(base, intervals))
        if against != name and (rival := tuned.get(against)):
            difference = own.changes_from(rival, intervals_between(rival.sets, own.sets))
            rows[name] |= Row(against=against, difference=difference)
    return [*base_rows.values(), *rows.values()]
