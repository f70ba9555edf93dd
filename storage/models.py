"""What a model counts as in a key."""

import os
import socket
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from ralfit.config import Config, ModelConfig
from ralfit.errors import UnreachableError
from ralfit.model.source import hub_snapshot, local_folder, model_files
from ralfit.storage.artifacts import Ref
from ralfit.storage.files import write_atomically
from ralfit.storage.keys import digest_of
from ralfit.storage.store import Store

MODEL = "model.json"


class ResolvedModel(NamedTuple):
    """All that a result depends on besides its input: `auto` is decided here, once for a machine."""

    identity: str
    quantize: str
    device: str
    dtype: str

    def applied_to(self, config: Config) -> Config:
        return config.changed({"model.dtype": self.dtype, "runtime.device": self.device})


def resolved(model: Ref) -> ResolvedModel:
    return ResolvedModel(**model.json(MODEL))


def machine_identity() -> str:
    """Differs wherever the devices may: finding those out means importing torch, which a cached run avoids."""
    settings = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "RALFIT_RAY_ADDRESS")]
    boot = Path("/proc/sys/kernel/random/boot_id")
    return digest_of([socket.gethostname(), boot.read_text() if boot.exists() else "", version("torch"), settings])


def adapter_identity(store: Store, folder: Path | None) -> str | None:
    """The digest of its settings, its weights and its record of what it was trained on."""
    files = [*folder.glob("*.json"), *folder.glob("*.safetensors")] if folder else []
    return digest_of({path.name: store.remembered_digest(path) for path in files}) if files else None


def model_identity(store: Store, config: ModelConfig) -> str:
    """A Hub model's commit, or the digest of a folder's files."""
    if folder := local_folder(config):
        return digest_of({path.name: store.remembered_digest(path) for path in model_files(folder)})
    # The store remembers the commit, so that cached work needs neither the network nor the Hub's cache.
    note = store.root / "models" / digest_of([config.name, config.revision])
    known = note.read_text() if note.exists() else None
    try:
        commit = hub_snapshot(config).name
    except UnreachableError:
        if not known:
            raise
        commit = known
    if commit != known:
        write_atomically(note, commit)
    return f"{config.name}@{commit}"
