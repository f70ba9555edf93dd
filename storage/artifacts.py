"""An artifact is a folder with a manifest, named by a hash of what made it."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ralfit.storage.keys import digest_of, file_digest

FORMAT = 1
MANIFEST = "manifest.json"


class Manifest(BaseModel):
    format: int = FORMAT
    stage: str
    version: int
    key: str
    options: dict[str, Any]
    inputs: dict[str, str]  # content digests
    parents: dict[str, str]  # the artifacts that the inputs came from, relative to the store
    files: dict[str, str]
    notices: list[str]
    environment: dict[str, str]  # library versions, device and precision
    created: datetime
    seconds: float


class Ref:
    """What tasks pass to each other. Not a dataclass: Prefect would copy one, and lose the edge that it stands for."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest

    @property
    def digest(self) -> str:
        return digest_of(self.manifest.files)

    def only(self, *names: str) -> "Ref":
        """The same artifact, as an input of which only these files count."""
        files = {name: self.manifest.files[name] for name in names}
        return Ref(self.path, self.manifest.model_copy(update={"files": files}))

    def json(self, name: str) -> Any:
        return json.loads((self.path / name).read_bytes())


class CacheKey:
    """Everything that decides an artifact's content. An input is an artifact, or a digest of something outside."""

    def __init__(self, stage: str, version: int, options: Mapping[str, Any], inputs: Mapping[str, Ref | str]) -> None:
        self.stage, self.version, self.options, self.inputs = stage, version, options, inputs
        self.input_digests = {name: each.digest if isinstance(each, Ref) else each for name, each in inputs.items()}
        self.digest = digest_of([stage, version, options, self.input_digests])


def file_digests(folder: Path) -> dict[str, str]:
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: file_digest(path) for name, path in files.items() if name != MANIFEST}


def read_artifact(folder: Path) -> Ref | None:
    """The artifact as its manifest describes it, without checking its files."""
    try:
        return Ref(folder, Manifest.model_validate_json((folder / MANIFEST).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def damage(folder: Path) -> str | None:
    """What is wrong with the artifact in `folder`, or None."""
    if (ref := read_artifact(folder)) is None:
        return "its manifest is missing or unreadable"
    key = digest_of([ref.manifest.stage, ref.manifest.version, ref.manifest.options, ref.manifest.inputs])
    if not (ref.digest.startswith(folder.name) and key.startswith(folder.parent.name)):
        return "its manifest was edited"
    found, listed = file_digests(folder), ref.manifest.files
    for name in sorted(found.keys() | listed.keys()):
        if found.get(name) != listed.get(name):
            return f"{name} was {'deleted' if name not in found else 'changed' if name in listed else 'added'}"
    return None
