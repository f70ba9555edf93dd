"""The report stage of a comparison or a sweep."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ralfit.storage.artifacts import CacheKey, Manifest, Ref, read_artifact
from ralfit.storage.store import Store, Workspace
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.evaluate import tables_in
from ralfit.tasks.stage import Scope, Work, stage


@stage
def comparison(scope: Scope, entries: Sequence[Mapping[str, Any]], settings: str, plot: bool) -> Work:
    """An entry is a point with its `runs`, one a seed, or none if it failed. `settings` lists each point's as JSON."""
    config, rows = scope.config, []
    inputs: dict[str, Ref] = {}
    for number, (entry, values) in enumerate(zip(entries, json.loads(settings), strict=True)):
        runs = entry["runs"]
        for run in runs:
            refs = {"tested": _tested(run)} | {f"policy{fold}": ref for fold, ref in enumerate(run["policies"])}
            for side in ("base", "tuned"):
                refs |= {f"{side}{f}-{name}": ref for f, tables in enumerate(run[side]) for name, ref in tables.items()}
            inputs |= {f"row{number}-seed{run['seed']}-{name}": ref for name, ref in refs.items()}
        policies = [ref for run in runs for ref in run["policies"]]
        scored = [tables.values() for run in runs for tables in run["tuned"]]
        costs = {
            "parameters": round(_mean(ref.json("policy.json")["parameters"] for ref in policies)),
            "train_seconds": round(_mean(_wall_seconds(_history(scope.session.store, ref)) for ref in policies), 1),
            "score_seconds": round(_mean(sum(ref.manifest.seconds for ref in refs) for refs in scored), 1),
        }
        rows.append({"settings": values, "costs": costs} | {key: entry[key] for key in ("name", "label", "against")})
    varied = rows[0]["settings"]
    model, data = (Path(name).name for name in (config.model.name, config.data.source))
    title = f"{'Sweep' if plot else 'Comparison'}: {'several models' if 'model.name' in varied else model} on "
    title += "several data sets" if "data.source" in varied else data

    def build(space: Workspace) -> None:
        from ralfit.evaluation.comparison import Entry, Repeat
        from ralfit.report.comparison import write_comparison

        def repeat(run: Mapping[str, Any]) -> Repeat:
            return Repeat(run["seed"], questions_in(_tested(run)), tables_in(run["base"]), tables_in(run["tuned"]))

        table = [Entry(**row, repeats=list(map(repeat, each["runs"]))) for row, each in zip(rows, entries, strict=True)]
        write_comparison(title, table, plot, space.out)

    return Work(CacheKey("report", 1, {"title": title, "rows": rows, "varied": list(varied)}, inputs), build)


def _tested(run: Mapping[str, Any]) -> Ref:
    return run["dataset"].only(*(part(fold, "test") for fold in range(len(run["base"]))))


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / max(1, len(listed))


def _history(store: Store, policy: Ref) -> list[Manifest]:
    """The tasks behind a policy that used the model: its steps, and the probes and references that they read."""
    found: dict[str, Manifest] = {}
    waiting = [policy.manifest]
    while waiting:
        manifest = waiting.pop()
        found[manifest.key] = manifest
        parents = filter(None, (read_artifact(store.root / path) for path in manifest.parents.values()))
        waiting += [ref.manifest for ref in parents if ref.manifest.key not in found]
    return [manifest for manifest in found.values() if manifest.stage != "dataset" and manifest.options]


def _wall_seconds(manifests: Iterable[Manifest]) -> float:
    """Probes run side by side, so time that tasks share counts once."""
    total = covered = 0.0
    for start, seconds in sorted((each.created.timestamp() - each.seconds, each.seconds) for each in manifests):
        total += max(0, start + seconds - max(start, covered))
        covered = max(covered, start + seconds)
    return total
