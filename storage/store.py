"""The store: `artifacts/<stage>/<key>/<content digest>/`, with `current` naming the version that a key gives."""

import fcntl
import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from ralfit.errors import InputError
from ralfit.storage.artifacts import FORMAT, MANIFEST, CacheKey, Manifest, Ref, damage, file_digests, read_artifact
from ralfit.storage.files import write_atomically
from ralfit.storage.keys import canonical, digest_of, file_digest

KEY_CHARS, DIGEST_CHARS = 24, 12
KEY_NAME = "[0-9a-f]" * KEY_CHARS  # as a glob


@dataclass
class Workspace:
    out: Path  # becomes the artifact
    scratch: Path  # outlives a crash, for checkpoints
    notices: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def home() -> Path:
    return Path(os.environ.get("RALFIT_HOME") or "~/.ralfit").expanduser().resolve()


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or home()
        marker = self.root / "store.json"
        if not marker.exists():
            write_atomically(marker, json.dumps({"format": FORMAT}))
        try:
            found = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{marker} is damaged; delete it if this ralfit or an older one made the store") from None
        if found > FORMAT:
            raise InputError(f"the store in {self.root} has format {found}; this ralfit reads up to {FORMAT}")

    def lock(self, name: str) -> FileLock:
        """An OS lock, so that it is free again when its holder dies."""
        return FileLock(self.root / "locks" / f"{name}.lock", thread_local=False, poll_interval=0.01)

    def is_locked(self, name: str) -> bool:
        """It writes nothing, so it also works on a store that is read-only."""
        try:
            with (self.root / "locks" / f"{name}.lock").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (FileNotFoundError, BlockingIOError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def remove(self, folder: Path, own: Collection[str]) -> None:
        """Deletes a folder. Any file in it that is not ralfit's `own` is the user's, and moves to `kept/`."""
        for path in sorted(folder.rglob("*")):
            if (path.is_symlink() or not path.is_dir()) and path.relative_to(folder).as_posix() not in own:
                safe = self.root / "kept" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}" / self.relative(path)
                safe.parent.mkdir(parents=True, exist_ok=True)
                path.rename(safe)
                logging.getLogger("ralfit").warning("%s is not ralfit's, and was moved to %s", path.name, safe.parent)
        shutil.rmtree(folder)

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def find(self, key: CacheKey) -> Ref | None:
        """The key's current artifact, if every file still matches the manifest."""
        versions = self._versions(key)
        try:
            folder = versions / (versions / "current").read_text()
        except (FileNotFoundError, NotADirectoryError, UnicodeDecodeError):
            return None
        return None if not os.path.isdir(folder) or damage(folder) else read_artifact(folder)  # noqa: PTH112

    def artifacts(self) -> list[Path]:
        """Only folders named as ralfit names them, since the store may share its folder with the user's own."""
        return sorted(filter(Path.is_dir, self.root.glob(f"artifacts/*/{KEY_NAME}/{'[0-9a-f]' * DIGEST_CHARS}")))

    def produce(self, key: CacheKey, build: Callable[[Workspace], None], again: bool = False) -> tuple[Ref, bool]:
        """The artifact, and whether it was computed. With `again` it is computed anew, and earlier versions stay."""
        with self.lock(key.digest[:KEY_CHARS]):
            if not again and (found := self.find(key)):
                return found, False
            scratch = self.root / "work" / key.digest[:KEY_CHARS]
            space = Workspace(scratch / "out", scratch)
            # Computing anew resumes only its own checkpoints: those of an ordinary attempt may be what is distrusted.
            shutil.rmtree(scratch if again and not (scratch / "again").exists() else space.out, ignore_errors=True)
            space.out.mkdir(parents=True)
            if again:
                (scratch / "again").touch()
            try:
                started = time.monotonic()
                build(space)
                ref = self._commit(key, space, time.monotonic() - started)
            finally:
                shutil.rmtree(space.out, ignore_errors=True)
                if not any(scratch.iterdir()):
                    scratch.rmdir()
            shutil.rmtree(scratch, ignore_errors=True)
            return ref, True

    def remembered_digest(self, path: Path) -> str:
        """A large file's digest, computed again only when the file system says that the file has changed."""
        stat = path.stat()
        stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        note = self.root / "digests" / digest_of([str(path), stamp])
        if not note.exists() or len(note.read_bytes()) != 64:
            write_atomically(note, file_digest(path))
        return note.read_text()

    def _versions(self, key: CacheKey) -> Path:
        return self.root / "artifacts" / key.stage / key.digest[:KEY_CHARS]

    def _commit(self, key: CacheKey, space: Workspace, seconds: float) -> Ref:
        manifest = Manifest(
            stage=key.stage,
            version=key.version,
            key=key.digest,
            options=canonical(key.options),
            inputs=key.input_digests,
            parents={name: self.relative(each.path) for name, each in key.inputs.items() if isinstance(each, Ref)},
            files=file_digests(space.out),
            notices=space.notices,
            environment=space.environment,
            created=datetime.now(UTC),
            seconds=seconds,
        )
        (space.out / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        folder = self._versions(key) / digest_of(manifest.files)[:DIGEST_CHARS]
        folder.parent.mkdir(parents=True, exist_ok=True)
        if damage(folder):
            if folder.exists():
                self.remove(folder, [MANIFEST, *manifest.files])
            space.out.rename(folder)
        write_atomically(folder.parent / "current", folder.name)
        return Ref(folder, manifest)
