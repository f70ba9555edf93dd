"""Writes that a crash cannot leave half done, and what to tell the user when one fails."""

import uuid
from pathlib import Path

from ralfit.errors import RalfitError


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def explain(error: BaseException) -> str:
    """One line. A full disk is known by its message, since Arrow, safetensors and SQLite each have their own error."""
    text = " ".join(str(error).split())
    if isinstance(error, RalfitError):
        return text
    if any(words in text for words in ("No space left on device", "Disk quota exceeded", "disk is full")):
        return "the disk is full; nothing stored was harmed, and `ralfit gc --keep N` frees space"
    return f"{type(error).__name__}: {text}"
