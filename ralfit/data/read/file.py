"""One file's bytes and text, within the size limit."""

import gzip
import math
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ralfit.config.data import DataConfig
from ralfit.data import limits
from ralfit.data.read.table import quoted
from ralfit.errors import InputError

# In order of preference. Ranked by how tidy the text looks, valid UTF-8 can lose to Windows-1252, and that to its
# Central European neighbours.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]


@dataclass(slots=True)
class File:
    path: Path
    config: DataConfig = field(default_factory=DataConfig)
    check_header: Callable[[list[str]], object] = len  # raises UnknownHeader for a row that is no header
    notes: list[str] = field(default_factory=list)

    def content(self) -> bytes:
        try:
            limits.check_size(self.path, self.path.stat().st_size)
            with gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb") as file:
                data = file.read(limits.MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}") from None
        limits.check_size(self.path, len(data))
        return data

    def text(self) -> str:
        from charset_normalizer import from_bytes

        name, data = self.path, self.content()
        if encoding := self.config.encoding:
            try:
                return data.decode(encoding).removeprefix("\ufeff")
            except (LookupError, UnicodeError) as error:
                raise InputError(f"cannot read {name} with data.encoding={quoted(encoding)}: {error}") from None
        matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
        match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if match is None or "\0" in str(match)[:100]:
            raise InputError(f"{name} is not text in a known encoding; save it as UTF-8, or --set data.encoding=NAME")
        if match.encoding == "cp1252":
            self.notes.append(f"{name} is not Unicode and was read as Windows-1252; for another, set data.encoding")
        return str(match)


def stamp(path: Path) -> object:
    """Changes when the file does. A small one can be rewritten within a tick of the clock, so its bytes count too."""
    status = path.stat()
    small = path.read_bytes() if status.st_size < 2**18 and os.access(path, os.R_OK) else None
    return path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, small
