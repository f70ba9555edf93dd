"""Local files of benchmarks and labels. Cached runs import this, so it stays light."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ralfit.errors import InputError


class Standard(NamedTuple):
    """A task of the Open LLM Leaderboard, version 1."""

    yamls: str  # the folder under lm_eval/tasks
    shots: int
    metric: str
    splits: tuple[str, str]  # scored, and drawn on for shots
    layouts: tuple[str, ...]  # the columns that a local file must have: any one of these sets


STANDARD = {
    "arc_challenge": Standard("arc", 25, "acc_norm", ("test", "train"), ("question choices answerKey",)),
    "hellaswag": Standard(
        "hellaswag",
        10,
        "acc_norm",
        ("validation", "train"),
        ("activity_label ctx_a ctx_b endings label", "query choices gold"),
    ),
    "mmlu": Standard("mmlu/default", 5, "acc", ("test", "dev"), ("question subject choices answer",)),
}
_SPLIT = re.compile(r"(train|validation|test|dev|fewshot_pool)(?:_\d+)?\.jsonl(?:\.gz)?")


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line. It streams, so that a check of the columns reads one row."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    row = json.loads(line)
                except ValueError:
                    row = None
                if not isinstance(row, dict):
                    raise InputError(f"{path}, row {number} is not a JSON object")
                yield number, row
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def benchmark_files(name: str, data: str | None) -> dict[str, Path]:
    """Each split's file under `data/name`. Nothing means the Hub, where a task outside STANDARD has no folder."""
    if data is None:
        return {}
    root = Path(data).expanduser()
    if not root.is_dir():
        raise InputError(f"eval.benchmark_data: no folder {data}")
    files: dict[str, Path] = {}
    for path in sorted((root / name).glob("*.jsonl*")):
        if match := _SPLIT.fullmatch(path.name):
            split = match[1].replace("fewshot_pool", "train")
            if files.setdefault(split, path) != path:
                raise InputError(f"{files[split]} and {path.name} both hold the {split} split")
    if standard := STANDARD.get(name):
        for split in standard.splits:
            if split not in files:
                raise InputError(f"eval.benchmark_data: {root / name} has no {split}.jsonl")
            columns = set(next((row for _, row in json_lines(files[split])), {}))
            if not any(columns.issuperset(layout.split()) for layout in standard.layouts):
                raise InputError(f"{files[split]} needs the columns {standard.layouts[0].replace(' ', ', ')}")
        return {split: files[split] for split in standard.splits}
    return files
