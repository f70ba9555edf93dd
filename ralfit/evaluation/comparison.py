"""Several methods or settings on the same questions: each one's scores, and its paired differences from another's."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from ralfit.evaluation.catalog import metric
from ralfit.evaluation.results import Change, Interval, Row, Summary
from ralfit.evaluation.scores import TEST, ItemSets, Scores, pooled
from ralfit.evaluation.summary import intervals_between, metrics_of
from ralfit.evaluation.verdict import KEPT, movement


class Entry(NamedTuple):
    row: Row  # its name, settings and costs
    against: str
    seeds: Mapping[int, Scores]  # empty if it failed


class _Side:
    """The base or the tuned model under every seed. A question that several seeds scored gets their mean."""

    def __init__(self, seeds: Mapping[int, Scores], side: Literal["base", "tuned"]) -> None:
        each = {seed: pooled(scores, getattr(scores, side), seed) for seed, scores in seeds.items()}
        self.side, names = side, next(iter(each.values()))
        self.sets: ItemSets = {n: pd.concat(sets[n] for sets in each.values()).groupby(level=0).mean() for n in names}
        self.metrics = metrics_of(self.sets)
        self.by_seed = pd.DataFrame({seed: metrics_of(sets) for seed, sets in each.items()}).T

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


def compare(entries: Sequence[Entry]) -> Summary:
    """A row for each distinct base model, then one for each entry, and which of them to ship."""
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
    return Summary(
        rows=[*base_rows.values(), *rows.values()], findings=_conclusion([rows[name] for name in done], tuned)
    )


def _conclusion(rows: Sequence[Row], tuned: Mapping[str, _Side]) -> list[str]:
    name = next((name for name in ("right_less_wrong", "mc1") if all(name in row["gain"] for row in rows)), None)
    if name is None:
        return []
    each = metric(name)
    harmful = [row["name"] for row in rows if any(row["gain"][key]["moved"] < 0 for key in KEPT if key in row["gain"])]
    lost = [f"These lose right answers beyond noise: {'; '.join(harmful)}."] if harmful else []
    better = [row for row in rows if row["gain"][name]["moved"] > 0 and row["name"] not in harmful]
    if not better:
        return [f"Ship none of these: none beats the base model beyond noise ({each.label}) without a loss.", *lost]
    best = max(better, key=lambda row: row["metrics"][name])
    advice = "Ship" if name != "mc1" else "Written answers were not measured. By likelihood the best is"
    findings = [
        f"{advice} {best['name']}: {each.label} {each.value(best['gain'][name]['value'], True)} over the base model."
    ]
    if others := [row for row in rows if row is not best and row["name"] not in harmful]:
        second = max(others, key=lambda row: row["metrics"][name])["name"]
        own, rival = tuned[best["name"]], tuned[second]
        if lead := own.changes_from(rival, intervals_between(rival.sets, own.sets)).get(name):
            size = f"{each.value(lead['value'], True)} ({each.interval(lead['interval'], True)})"
            findings.append(f"Its lead over {second} is {size}, {'beyond' if lead['moved'] else 'within'} noise.")
    return findings + lost
