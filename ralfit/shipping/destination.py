"""An export's folder appears whole or not at all, and replaces nothing unasked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ralfit.errors import InputError

MARKER = "ralfit.json"


def check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / MARKER).is_file():
        raise InputError(f"{out} exists and is not an export; choose a new or an empty folder")
    if not overwrite:
        raise InputError(f"{out} holds an export; add --overwrite to replace it")


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a folder beside `out`, which takes its place if the block succeeds."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as beside:
        (new := Path(beside) / "new").mkdir()
        yield new
        check_destination(out, overwrite)
        if out.exists():
            out.rename(Path(beside) / "old")
        new.rename(out)
