"""An export's folder: written only after its check, and nothing in it is replaced but an earlier export's own files."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ralfit.errors import InputError

MARKER = "ralfit.json"

# The files of an export whose marker lists none.
_UNLISTED = ["README.md", "trained_on.json"]
_UNLISTED_ADAPTER = ["adapter_config.json", "adapter_model.safetensors"]
_UNLISTED_MODEL = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-?????-of-?????.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]


def check_destination(out: Path, overwrite: bool) -> None:
    """A folder with only hidden files, such as a new clone of a repository, counts as empty."""
    if not out.exists() or (out.is_dir() and all(path.name.startswith(".") for path in out.iterdir())):
        return
    if not (out / MARKER).is_file():
        raise InputError(f"{out} exists and is not an export; choose a new or an empty folder")
    if not overwrite:
        raise InputError(f"{out} holds an export; add --overwrite to replace it")
    _own_files(out)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, its files take the place of the earlier export's in `out`."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    # `out` may be on a disk of its own, and a file can be renamed only within one.
    with tempfile.TemporaryDirectory(prefix=".ralfit-", dir=out if out.is_dir() else out.parent) as temporary:
        (new := Path(temporary) / "new").mkdir()
        yield new
        check_destination(out, overwrite)
        names = files_in(new)
        for name in names:
            shutil.copymode(new / MARKER, new / name)  # safetensors ignores the umask
        if out.exists():
            _replace(out, new, [name for name in names if name != MARKER])
        else:
            new.rename(out)


def _replace(out: Path, new: Path, names: list[str]) -> None:
    """In this order, an interruption never leaves a mixture of two exports, and the marker lists all that is left."""
    own = _own_files(out)
    if taken := [name for name in names if name not in own and ((out / name).exists() or (out / name).is_symlink())]:
        raise InputError(f"{out / taken[0]} is not ralfit's, and this export needs that name; move it away")
    for name in own:
        (out / name).unlink()
    for name in [MARKER, *names]:
        (out / name).parent.mkdir(exist_ok=True)
        (new / name).replace(out / name)


def _own_files(out: Path) -> set[str]:
    """Those of the earlier export's files that are still there, without the marker."""
    if not (out / MARKER).exists():
        return set()
    try:
        marker = json.loads((out / MARKER).read_bytes())
        unlisted = _UNLISTED + (_UNLISTED_MODEL if marker["format"] == "merged" else _UNLISTED_ADAPTER)
        listed = set(marker.get("files") or (path.name for pattern in unlisted for path in out.glob(pattern)))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{out / MARKER} is damaged, so ralfit cannot tell its own files; choose a new folder"
        ) from None
    return listed.intersection(files_in(out)) - {MARKER}
