"""A stage whose output changes must get a new version, or users would be served stale artifacts.

After raising a version, record its output with RALFIT_RECORD=1. That never changes the record of an existing version.
"""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from ralfit.config import dotted

GOLDEN = Path(__file__).with_name("golden.json")
# Every option that shapes the numbers is fixed here, so that changing a default is not mistaken for changing a stage.
OPTIONS = {
    "model.dtype": "float32",
    "probe": {"kind": "logistic", "answers": 2},
    "train": {"prompt": "primer", "pairs": "all", "reference": 0.5, "beta": 0.1, "nll": 0.1, "mcq": 0.5, "anchor": 0.5}
    | {"balance_negation": 1, "balance_length": 1, "epochs": 1, "learning_rate": 1e-3, "warmup": 0},
    "eval.ordinary_limit": 4,
}


def numbers(value):
    """Text counts by its length. Sums are compared, not bytes, since rounding differs between processors."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from numbers(each)
    elif value is not None:
        yield len(value) if isinstance(value, str) else abs(value)


def fingerprint(path):
    if path.suffix == ".parquet":
        return {name: sum(numbers(values)) for name, values in pq.read_table(path).to_pydict().items()}
    if path.suffix == ".safetensors":
        return {"weights": sum(float(np.square(tensor).sum()) for tensor in load_file(path).values())}
    content = json.loads(path.read_text())
    return {"values": sum(numbers(content["metrics"] if path.name == "summary.json" else content))}


def test_each_stage_gives_what_its_version_gave(cli, tiny_model, tiny_data):
    settings = [f"{key}={value}" for key, value in dotted(OPTIONS).items()]
    tasks = cli("run", "--model", tiny_model, "--data", tiny_data, "--json", "--set", *settings).json["tasks"]
    golden = json.loads(GOLDEN.read_text())
    for task in tasks:
        folder = Path(task["path"])
        manifest = json.loads((folder / "manifest.json").read_text())
        files = [name for name in manifest["files"] if name.endswith((".parquet", ".safetensors", ".json"))]
        holding_paths = ("card.json", "adapter/adapter_config.json")
        found = dotted({name: fingerprint(folder / name) for name in files if name not in holding_paths})
        if os.environ.get("RALFIT_RECORD") and golden.get(task["name"], {}).get("version") != manifest["version"]:
            golden[task["name"]] = {"version": manifest["version"], "output": found}
            GOLDEN.write_text(json.dumps(golden, indent=1, sort_keys=True) + "\n")
        assert golden[task["name"]]["version"] == manifest["version"], "record the new version with RALFIT_RECORD=1"
        assert found == pytest.approx(golden[task["name"]]["output"], rel=1e-3), f"{task['name']} needs a new version"
    assert {task["name"] for task in tasks} == set(golden)
