"""What a source's name stands for: the starter set, a Hub data set, a file or a folder."""

import os.path  # unlike Path, it answers for names that are too long or start with an unknown ~user
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ralfit.config.data import DataConfig
from ralfit.data.read.files import KINDS, check_size, kind_of, read_file
from ralfit.data.read.records import records_table
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError, UnreachableError

Part = tuple[int, str]  # of a ready-made fold: its number, and "train", "validation" or "test"

STARTER = Path(__file__).parents[1] / "sets" / "starter.jsonl"
_TRUTHFULQA = "truthfulqa/truthful_qa"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PARTS = {"train": "train", "val": "validation", "valid": "validation", "validation": "validation"}
_PARTS |= {"dev": "validation", "test": "test"}


def is_remote(source: str) -> bool:
    """Whether the source is on the Hub. What looks like a path never is, so a mistyped one fails at once."""
    if source in ("truthfulqa", _TRUTHFULQA):
        return True
    looks_local = re.search(r"\.[A-Za-z]{2,7}$", source) or os.path.isdir(source.split("/")[0])  # noqa: PTH112
    return bool(_HUB_NAME.fullmatch(source)) and not looks_local


def _path(source: str) -> Path:
    return STARTER if source == "starter" else Path(os.path.expanduser(source))  # noqa: PTH111


def local_files(source: str) -> list[Path]:
    """The files that reading the source may open."""
    path = _path(source)
    candidates = list(path.iterdir()) if os.path.isdir(path) else [path]  # noqa: PTH112
    return [file for file in candidates if os.path.isfile(file) and (file == path or _part(file))]  # noqa: PTH113


def read_tables(config: DataConfig) -> Iterator[tuple[Table, Part | None]]:
    source = config.source
    if source == "starter":
        yield read_file(STARTER, DataConfig(encoding="utf-8")), None
    elif is_remote(source):
        yield _hub_table(config), None
    elif not os.path.exists(path := _path(source)):  # noqa: PTH110
        raise InputError(f"no such file or folder: {source} (other sources: starter, truthfulqa, a Hub owner/name)")
    elif not path.is_dir():
        yield read_file(path, config), None
    elif (path / "state.json").exists() or (path / "dataset_dict.json").exists():
        yield _dataset_table(source, config, lambda datasets: datasets.load_from_disk(str(path))), None
    else:
        for part, file in _fold_files(path).items():
            yield read_file(file, config), part


def _hub_table(config: DataConfig) -> Table:
    name = _TRUTHFULQA if config.source == "truthfulqa" else config.source
    subset = config.subset or ("generation" if name == _TRUTHFULQA else None)
    return _dataset_table(name, config, lambda datasets: datasets.load_dataset(name, subset))


def _dataset_table(name: str, config: DataConfig, load: Callable[[Any], Any]) -> Table:
    import datasets

    try:
        dataset = load(datasets)
    except Exception as error:  # the library passes on whatever the network, the Hub or Arrow raised
        kind = UnreachableError if isinstance(error, ConnectionError | TimeoutError) else InputError
        raise kind(f"cannot load the data set {name}: {' '.join(str(error).split())[:400]}") from None
    notes = []
    if isinstance(dataset, dict):
        split = config.split or (next(iter(dataset)) if len(dataset) == 1 else "train")
        if split not in dataset:
            raise InputError(f"{name} has no split {quoted(split)}; --set data.split= one of {quoted([*dataset])}")
        if len(dataset) > 1 and not config.split:
            notes.append(f"{name}: read only the split 'train' of {quoted([*dataset])}; for another, set data.split")
        dataset = dataset[split]
    check_size(name, dataset.data.nbytes)
    table = records_table(name, enumerate(dataset.with_format("arrow")[:].to_pylist(), 1))
    table.notes += notes
    return table


def _part(file: Path) -> Part | None:
    name = file.name.lower()
    parts = {_PARTS[word] for word in re.findall("[a-z]+", name) if word in _PARTS}
    if len(parts) != 1 or kind_of(file) not in KINDS or name.startswith((".", "~")):
        return None
    number = re.search(r"fold[_ -]?(\d+)", name)
    return int(number[1]) if number else 0, parts.pop()


def _fold_files(folder: Path) -> dict[Part, Path]:
    files: dict[Part, Path] = {}
    for file in sorted(folder.iterdir()):
        if (part := _part(file)) and files.setdefault(part, file) != file:
            raise InputError(f"{folder}: {files[part].name} and {file.name} are both {part[1]} files; name one file")
    for fold in sorted({fold for fold, _ in files} or {0}):
        for needed in ("train", "test"):
            if (fold, needed) not in files:
                raise InputError(
                    f"{folder} has no {needed} file for fold {fold}; name one file, or a folder with files such as "
                    "train.csv and test.csv, or fold_0_train.csv and fold_0_test.csv"
                )
    return files
