"""What a model counts as in a key."""

from ralfit.config import ModelConfig
from ralfit.errors import UnreachableError
from ralfit.model.source import hub_snapshot, local_folder, model_files
from ralfit.storage.files import write_atomically
from ralfit.storage.keys import digest_of
from ralfit.storage.store import Store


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
