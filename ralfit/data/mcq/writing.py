"""Multiple-choice items as JSONL files."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ralfit.data.mcq.items import McqItem
from ralfit.data.read.file import File
from ralfit.data.read.records import json_records
from ralfit.data.read.sources import local_files
from ralfit.errors import InputError

_FIELDS = ["group", "prompt", "options", "answer"]


def output_paths(out: Path, source: str, with_holdout: bool) -> list[Path]:
    """The variant's file and the holdout's, checked before any reading is done."""
    if out.suffix.lower() != ".jsonl":
        raise InputError(f"cannot write {out}: the rows are JSONL, so the name must end in .jsonl")
    paths = [out, out.with_suffix(".holdout.jsonl")][: 1 + with_holdout]
    for path in filter(os.path.exists, paths):
        if not path.is_file():
            raise InputError(f"cannot write {path}: it exists and is not a file")
        if any(path.samefile(file) for file in local_files(source)):
            raise InputError(f"{path} is the input; choose another --out")
        if not _is_earlier_output(path):
            raise InputError(
                f"{path} exists, and `ralfit data build` did not write it; remove it, or choose another --out"
            )
    return paths


def _is_earlier_output(path: Path) -> bool:
    try:
        return all(list(row) == _FIELDS for _, row in json_records(File(path)))
    except InputError:
        return False


def write_items(files: Mapping[Path, Sequence[McqItem]]) -> None:
    """The files share a folder. None is replaced until all are complete."""
    path = next(iter(files))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".") as drafts:
            for path, items in files.items():
                with Path(drafts, path.name).open("w", encoding="utf-8", newline="\n") as file:
                    file.writelines(map(_line, items))
            for path in files:
                Path(drafts, path.name).replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _line(item: McqItem) -> str:
    return json.dumps({name: getattr(item, name) for name in _FIELDS}) + "\n"
