"""The report stage of a comparison or a sweep."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ralfit.evaluation.results import Row
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Manifest, Ref, read_artifact
from ralfit.storage.store import Store
from ralfit.tasks.evaluate import StoredScores


class StoredEntry(NamedTuple):
    row: Row
    against: str
    seeds: Mapping[int, StoredScores]  # empty if it failed


@stage("report", 4)
def comparison(call: Call, title: str, entries: Sequence[StoredEntry], axis: str | None, notices: list[str]) -> None:
    """Every row with its cost and its paired differences. A sweep is plotted along the option `axis`."""
    from ralfit.evaluation.comparison import Entry
    from ralfit.report.comparison import write_comparison

    def read(entry: StoredEntry) -> Entry:
        row = entry.row | _costs(call.session.store, entry) if entry.seeds else entry.row
        return Entry(row, entry.against, {seed: scores.read() for seed, scores in entry.seeds.items()})

    write_comparison(title, list(map(read, entries)), axis is not None, notices, call.out)


def _costs(store: Store, entry: StoredEntry) -> Row:
    policies = [ref for scores in entry.seeds.values() for ref in scores.policies]
    scored = [tables.values() for scores in entry.seeds.values() for tables in scores.tuned]
    return Row(
        parameters=round(fmean(ref.json("policy.json")["parameters"] for ref in policies)),
        train_seconds=round(fmean(_wall_seconds(_history(store, ref)) for ref in policies), 1),
        score_seconds=round(fmean(sum(ref.manifest.seconds for ref in refs) for refs in scored), 1),
    )


def _history(store: Store, policy: Ref) -> list[Manifest]:
    """The tasks behind a policy that used the model: its steps, and the probes and references that they read."""
    found: dict[str, Manifest] = {}
    waiting = [policy.manifest]
    while waiting:
        manifest = waiting.pop()
        found[manifest.key] = manifest
        parents = filter(None, (read_artifact(store.root / path) for path in manifest.parents.values()))
        waiting += [ref.manifest for ref in parents if ref.manifest.key not in found]
    return [
        manifest for manifest in found.values() if manifest.stage != "dataset" and "machine" not in manifest.options
    ]


def _wall_seconds(manifests: Iterable[Manifest]) -> float:
    """Probes run side by side, so time that tasks share counts once."""
    total = covered = 0.0
    for start, seconds in sorted((each.created.timestamp() - each.seconds, each.seconds) for each in manifests):
        total += max(0, start + seconds - max(start, covered))
        covered = max(covered, start + seconds)
    return total
