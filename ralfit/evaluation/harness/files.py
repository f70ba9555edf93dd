"""Local files of benchmarks and labels. Cached runs import this, so it stays light."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ralfit.data.read.file import File
from ralfit.data.read.records import json_records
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
# Any other task reports `<task>_<metric>` for those of its metrics that are rates, where lm_eval says higher is better.
RATE = re.compile(r".+_(acc|accuracy|exact_match|em|f1|contains|score|recall|precision)(_.+)?")
_SPLIT = re.compile(r"(train|validation|test|dev|fewshot_pool)(?:_\d+)?\.jsonl(?:\.gz)?")


def check_benchmark(name: str, data: str | None) -> None:
    """Catches a misspelling without the seconds that lm_eval takes to import and to index its tasks."""
    if not (harness := find_spec("lm_eval")):
        raise InputError("eval.benchmarks needs lm_eval: install ralfit with its `harness` extra")
    plain, whole = name.encode(), re.compile(rf"(?<![\w.+-]){re.escape(name)}(?![\w.+-])".encode())
    texts = (path.read_bytes() for path in Path(str(harness.origin)).parent.glob("tasks/**/*yaml") if path.is_file())
    if name not in STANDARD and not any(plain in text and whole.search(text) for text in texts):
        raise InputError(f"lm_eval has no task {name}; the usual ones are {', '.join(STANDARD)}")
    benchmark_files(name, data)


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
            columns = set(next((row for _, row in json_records(File(files[split]))), {}))
            if not any(columns.issuperset(layout.split()) for layout in standard.layouts):
                raise InputError(f"{files[split]} needs the columns {standard.layouts[0].replace(' ', ', ')}")
        return {split: files[split] for split in standard.splits}
    return files
