"""Where a run's results came from, and how two runs differ."""

from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from ralfit.config import dotted
from ralfit.storage.artifacts import read_artifact
from ralfit.storage.runs import RunRecord, Runs


def lineage(runs: Runs, record: RunRecord) -> dict[str, list[str]]:
    """Data digests, model revisions, devices and library versions. Cached work may bring several of each."""
    found = defaultdict(set)
    for task in runs.tasks(record.id):
        if ref := task.path and read_artifact(runs.store.root / task.path):
            manifest = ref.manifest
            outside = {name: value for name, value in manifest.inputs.items() if name not in manifest.parents}
            if "data" in outside and task.name != "dataset" and "seed" not in manifest.options:
                outside[task.name] = outside.pop("data")
            for name, value in (outside | manifest.environment).items():
                found[name].add(value)
    return {name: sorted(values) for name, values in found.items()}


def differences(runs: Runs, first: RunRecord, second: RunRecord) -> dict[str, dict[str, list[Any]]]:
    """By kind, each name whose values differ. A value is None where the run has no such name."""

    def facts(record: RunRecord) -> dict[str, dict[str, Any]]:
        rows = {row["name"]: row.get("metrics") for row in record.result.get("rows", [])}
        return {
            "options": dotted({"flow": record.flow} | record.arguments | record.config),
            "lineage": {name: ", ".join(values) for name, values in lineage(runs, record).items()},
            "artifacts": {task.name: task.path and PurePosixPath(task.path).name for task in runs.tasks(record.id)},
            "metrics": dotted(record.result.get("metrics", {}) | rows),
            "intervals": dotted(
                {name: each["tuned"] for name, each in record.result.get("intervals", {}).items()}, "tuned."
            ),
        }

    def unequal(a: dict[str, Any], b: dict[str, Any]) -> dict[str, list[Any]]:
        return {name: [a.get(name), b.get(name)] for name in a | b if a.get(name) != b.get(name)}

    theirs = facts(second)
    return {kind: unequal(ours, theirs[kind]) for kind, ours in facts(first).items()}
