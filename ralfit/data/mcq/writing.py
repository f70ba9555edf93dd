"""Multiple-choice items as JSONL files."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from ralfit.data.mcq.items import McqItem
from ralfit.data.read.sources import local_files
from ralfit.errors import InputError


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
    return paths


def write_items(files: Mapping[Path, Sequence[McqItem]]) -> None:
    """Nothing is replaced until every file is complete."""
    encode = json.JSONEncoder().encode
    drafts = {}
    try:
        with ExitStack() as stack:
            for path, items in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = Path(stack.enter_context(TemporaryDirectory(dir=path.parent, prefix="."))) / "draft"
                with drafts[path].open("w", encoding="utf-8", newline="\n") as file:
                    for item in items:
                        row = {
                            "group": item.group,
                            "prompt": item.prompt,
                            "options": item.options,
                            "answer": item.answer,
                        }
                        file.write(encode(row) + "\n")
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
