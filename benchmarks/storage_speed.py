"""The store at a 7B model's sizes: hashing its 14 GB folder, and its activations in Parquet. It needs 17 GB of disk.

python benchmarks/storage_speed.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from ralfit.config import ModelConfig
from ralfit.probing.activations import read_activations, write_activations
from ralfit.storage.models import model_identity
from ralfit.storage.store import Store

SHARDS_GB = (5, 5, 4)
MODULES, ROWS, SIZE, WINDOW = 64, 2400, 4096, 600


def report(what: str, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    print(f"{what:60} {time.perf_counter() - started:7.3f} s", flush=True)


def hashing(folder: Path) -> None:
    (model := folder / "model").mkdir()
    (model / "config.json").write_text("{}")
    block = os.urandom(10**7)
    for number, gigabytes in enumerate(SHARDS_GB):
        with (model / f"{number}.safetensors").open("wb") as file:
            file.writelines([block] * 100 * gigabytes)
    os.sync()
    for when in ("first", "later"):
        what = f"naming a {sum(SHARDS_GB)} GB model, in a {when} run"
        report(what, lambda: model_identity(Store(folder / "home"), ModelConfig(name=str(model))))


def parquet(path: Path) -> None:
    names = [f"module-{number}" for number in range(MODULES)]
    rows = pa.table(
        {"group": list(map(str, range(ROWS))), "label": [True, False] * (ROWS // 2), "probed": [True] * ROWS}
    )
    windows = [[np.random.default_rng(0).random((WINDOW, SIZE), np.float32)] * MODULES] * (ROWS // WINDOW)
    what = f"writing {MODULES} x {ROWS} x {SIZE} activations"
    report(what, lambda: write_activations(path, rows, dict.fromkeys(names, SIZE), windows))
    report("reading one module's", lambda: read_activations(path, names[:1]))
    report("reading all", lambda: read_activations(path, names))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        hashing(Path(name))
        parquet(Path(name, "activations.parquet"))
