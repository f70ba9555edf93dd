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
from ralfit.data.read.garbled import garbled
from ralfit.data.read.table import quoted
from ralfit.errors import InputError

_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # the first that fits is right, however its text looks


@dataclass(slots=True)
class File:
    path: Path
    config: DataConfig = field(default_factory=DataConfig)
    check_header: Callable[[list[str]], object] = len  # raises UnknownHeader for a row that is no header

    def content(self) -> bytes:
        try:
            limits.check_size(self.path, self.path.stat().st_size)
            if self.path.suffix.lower() != ".gz":
                return self.path.read_bytes()
            with gzip.open(self.path) as file:
                limits.check_size(self.path, file.seek(limits.MAX_FILE_BYTES + 1))  # unpacks, but keeps nothing
                file.seek(0)
                return file.read()
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}") from None

    def text(self) -> str:
        from charset_normalizer import from_bytes

        name, data = self.path, self.content()
        if encoding := self.config.encoding:
            try:
                return data.decode(encoding).removeprefix("\ufeff")
            except (LookupError, UnicodeError) as error:
                raise InputError(f"cannot read {name} with data.encoding={quoted(encoding)}: {error}") from None
        fitting = from_bytes(data, steps=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
        match = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        sign = garbled(str(match)) if match and match.encoding == "cp1252" else ""
        if match is None or sign:
            raise InputError(
                f"{name} is not UTF-8, UTF-16 or Western (Windows-1252) text, or mixes them"
                + f" (as Western text it holds {quoted(sign)})" * bool(sign)
                + "; save it as UTF-8, or name its encoding, as in --set data.encoding=cp1250"
            )
        return str(match)


def stamp(path: Path) -> object:
    """Changes when the file does. A small one can be rewritten within a tick of the clock, so its bytes count too."""
    status = path.stat()
    small = path.read_bytes() if status.st_size < 2**18 and os.access(path, os.R_OK) else None
    return path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, small
