"""Builds lm_eval's tasks. A name is only ever looked up among the installed tasks, never read as a path or a YAML."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import datasets
import lm_eval.tasks
from lm_eval.tasks import TaskManager

from ralfit.data.read.file import File
from ralfit.data.read.records import json_records
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.harness.files import STANDARD, benchmark_files
from ralfit.process import build_harness_task, contained_harness

Rows = Mapping[str, list[dict[str, Any]]]  # by split


def build_tasks(name: str, data: str | None) -> dict[str, Any]:
    """The task, or each task of a group, by name."""
    manager = _manager(STANDARD[name].yamls if name in STANDARD else "")
    if name not in manager.task_index:
        raise InputError(f"lm_eval has no task {name}")
    unsafe = InputError(f"{name} runs code that the model writes, which ralfit does not do")
    if (manager.task_index[name].cfg or {}).get("unsafe_code"):
        raise unsafe
    rows = {split: [row for _, row in json_records(File(path))] for split, path in benchmark_files(name, data).items()}
    tasks: dict[str, Any] = {}
    try:
        with contained_harness():
            for each, overrides in _overrides(name, rows, manager).items():
                tasks |= manager.load(build_harness_task(manager, each, overrides))["tasks"]
    except RalfitError:
        raise
    except Exception as error:  # a task is other people's code, and can fail in any way
        hint = "" if rows else "; eval.benchmark_data reads local files"
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise (InputError if rows else RalfitError)(f"cannot load {name} ({cause}){hint}") from error
    if any(getattr(task, "UNSAFE_CODE", False) for task in tasks.values()):
        raise unsafe
    return tasks


@cache
def _manager(folder: str) -> Any:
    """Indexing all of lm_eval's tasks takes seconds, so a known task's own folder is indexed alone."""
    return TaskManager(include_path=Path(lm_eval.tasks.__file__).parent / folder, include_defaults=False)


def _overrides(name: str, rows: Rows, manager: Any) -> dict[str, dict[str, Any]]:
    """The tasks to build, each with the options that make it read `rows`."""
    if not rows:
        return {name: {}}
    if name == "mmlu":
        subjects = sorted({str(row["subject"]) for row in rows["test"]})
        if unknown := [subject for subject in subjects if f"mmlu_{subject}" not in manager.all_subtasks]:
            raise InputError(f"MMLU has no subject {unknown[0]!r}")
        return {
            f"mmlu_{subject}": _reading({split: [r for r in rows[split] if r["subject"] == subject] for split in rows})
            for subject in subjects
        }
    if name == "hellaswag" and "query" in rows["validation"][0]:  # already cleaned
        return {name: _reading(rows) | {"process_docs": None, "doc_to_target": "gold"}}
    return {name: _reading(rows)}


def _reading(rows: Rows) -> dict[str, Any]:
    """In memory, so that no cache file is written."""

    def dataset(**_: Any) -> Any:
        return datasets.DatasetDict({split: datasets.Dataset.from_list(each) for split, each in rows.items()})

    return {"custom_dataset": dataset}
