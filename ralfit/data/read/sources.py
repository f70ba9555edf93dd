"""What a source's name stands for: a packaged set, a Hub data set, a file or a folder."""

import os.path  # unlike Path, it answers for names that are too long or start with an unknown ~user
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ralfit.config.data import DataConfig
from ralfit.data.read import arrow, grids, records
from ralfit.data.read.file import File
from ralfit.data.read.table import Table, quoted
from ralfit.errors import InputError, UnreachableError

Part = tuple[int, str]  # of a ready-made fold: its number, and "train", "validation" or "test"

# A new kind of file is a reader in this folder, and a line here.
KINDS: dict[str, Callable[[File], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], grids.read_csv),
    ".xlsx": grids.read_workbook,
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], records.read_json),
    ".parquet": arrow.read_parquet,
}
SETS = Path(__file__).parents[1] / "sets"
PACKAGED = ("handbook", "starter")
_TRUTHFULQA = "truthfulqa/truthful_qa"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PARTS = {"train": "train", "test": "test"} | dict.fromkeys(["validation", "valid", "val", "dev"], "validation")


def is_remote(source: str) -> bool:
    """Whether the source is on the Hub. What looks like a path never is, so a mistyped one fails at once."""
    if source in ("truthfulqa", _TRUTHFULQA):
        return True
    looks_local = re.search(r"\.[A-Za-z]{2,7}$", source) or os.path.isdir(source.split("/")[0])  # noqa: PTH112
    return bool(_HUB_NAME.fullmatch(source)) and not looks_local


def local_files(source: str) -> list[Path]:
    """The files that reading the source may open."""
    if is_remote(source):
        return []
    path = _path(source)
    if path.is_dir():
        return sorted(filter(Path.is_file, path.rglob("*") if _is_saved(path) else filter(_part, path.iterdir())))
    return [path] if path.is_file() else []


def read_tables(config: DataConfig, check_header: Callable[[list[str]], object]) -> Iterator[tuple[Table, Part | None]]:
    if is_remote(config.source) or _is_saved(path := _path(config.source)):
        yield _dataset_table(config), None
        return
    for part, name in _fold_files(path).items() if path.is_dir() else [(None, path)]:
        file = File(name, DataConfig(encoding="utf-8") if config.source in PACKAGED else config, check_header)
        yield _read_file(file), part


def _path(source: str) -> Path:
    path = SETS / f"{source}.jsonl" if source in PACKAGED else os.path.expanduser(source)  # noqa: PTH111
    if not os.path.exists(path):  # noqa: PTH110
        others = ", ".join([*PACKAGED, "truthfulqa", "a Hub owner/name"])
        raise InputError(f"no such file or folder: {source} (other sources: {others})")
    return Path(path)


def _is_saved(path: Path) -> bool:
    return (path / "state.json").exists() or (path / "dataset_dict.json").exists()


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_file(file: File) -> Table:
    if (kind := _kind(file.path)) not in KINDS:
        raise InputError(f"{file.path}: cannot read this kind of file; save it as one of {', '.join(KINDS)}")
    try:
        return KINDS[kind](file)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged archive fails in as many ways as it has parts
        raise InputError(f"{file.path} is not a readable {kind} file: {quoted(str(error))}") from None


def _dataset_table(config: DataConfig) -> Table:
    import datasets

    name = _TRUTHFULQA if config.source == "truthfulqa" else config.source
    subset = config.subset or ("generation" if name == _TRUTHFULQA else None)
    try:
        dataset = datasets.load_dataset(name, subset) if is_remote(name) else datasets.load_from_disk(str(_path(name)))
    except Exception as error:  # the library passes on whatever the network, the Hub or Arrow raised
        kind = UnreachableError if isinstance(error, ConnectionError | TimeoutError) else InputError
        raise kind(f"cannot load the data set {name}: {' '.join(str(error).split())[:400]}") from None
    splits = dataset if isinstance(dataset, dict) else {config.split: dataset}
    split = config.split or (next(iter(splits)) if len(splits) == 1 else "train")
    if split not in splits:
        raise InputError(f"{name} has no split {quoted(split)}; --set data.split= one of {quoted([*splits])}")
    arrow.check_batches(name, splits[split].data.to_batches())
    table = records.as_table(name, enumerate(splits[split].with_format("arrow")[:].to_pylist(), 1))
    if len(splits) > 1 and not config.split:
        table.notes.append(f"{name}: read only the split 'train' of {quoted([*splits])}; for another, set data.split")
    return table


def _part(file: Path) -> Part | None:
    name = file.name.lower()
    parts = {_PARTS[word] for word in re.findall("[a-z]+", name) if word in _PARTS}
    if len(parts) != 1 or _kind(file) not in KINDS or name.startswith((".", "~")):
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
