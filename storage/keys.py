"""Names for content, and for the work that makes it."""

import hashlib
import json
import math
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def canonical(value: object) -> Any:
    """JSON values in which equal things are equal: 1 and 1.0, and sets in any order."""
    match value:
        case None | bool() | int() | str():
            return value
        case float() if math.isfinite(value):
            return int(value) if value.is_integer() else value
        case BaseModel():
            return canonical(value.model_dump())
        case Mapping() if all(isinstance(key, str) for key in value):
            return {key: canonical(value[key]) for key in sorted(value)}
        case Set():
            return sorted(map(canonical, value), key=json.dumps)
        case list() | tuple():
            return [canonical(item) for item in value]
    raise TypeError(f"{value!r} has no stable encoding, so it cannot be part of a key")


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(canonical(value)).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
