"""A stage whose output changes must get a new version, or users would be served stale artifacts.

After raising a version, record its output with RALFIT_RECORD=1. That changes a record only if the task's version, or
the version of one that it depends on, has changed.
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

from ralfit.config import dotted

GOLDEN = Path(__file__).with_name("golden.json")
OPTIONS = [
    "model.dtype=float32",
    "runtime.device=cpu",
    "train.epochs=1",
    "probe.controls=false",  # what a probe makes of shuffled labels turns on the processor's rounding
    "eval.ordinary_limit=4",
    "eval.generate_tokens=4",
]
OF_THIS_MACHINE = ("model.json", "base_model.json", "adapter_config.json")


def numbers(value):
    if isinstance(value, dict):
        yield from numbers([[key, value[key]] for key in sorted(value)])
    elif isinstance(value, list):
        for each in value:
            yield from numbers(each)
    elif value is not None and value == value:
        yield zlib.crc32(value.encode()) / 2**32 if isinstance(value, str) else value


def projection(value):
    """Two random projections, and the length. Unlike bytes they survive rounding, and unlike a sum they see order."""
    vector = np.array(list(numbers(value)), dtype=float)
    return [*np.random.default_rng(0).normal(size=(2, len(vector))) @ vector, np.linalg.norm(vector)]


def same(first, second):
    return np.allclose(first, second, rtol=0, atol=2e-3 * first[-1])


def fingerprint(path):
    if path.suffix == ".parquet":
        columns = pq.read_table(path).to_pydict()
        columns.pop("watched", None)  # tokens in the order of their probabilities, where near ties fall either way
        return {name: projection(values) for name, values in columns.items()}
    if path.suffix == ".safetensors":
        return {"weights": projection({name: tensor.ravel().tolist() for name, tensor in load_file(path).items()})}
    content = json.loads(path.read_text())
    if path.name == "ranks.json":
        return {"values": projection(list(content.values()))}
    return {"values": projection(content["metrics"] if path.name == "summary.json" else content)}


def versions(folder, home):
    manifest = json.loads((folder / "manifest.json").read_text())
    earlier = {each for parent in set(manifest["parents"].values()) for each in versions(home / parent, home)}
    return earlier | {f"{manifest['stage']} {manifest['version']}"}


def test_the_fingerprint_sees_a_moved_rank_and_a_changed_sign_but_no_rounding():
    ranks = [8, 9, 7, 8]
    assert not same(projection(ranks), projection([9, 8, 7, 8]))
    assert not same(projection([0.5, -1.0]), projection([0.5, 1.0]))
    assert same(projection(ranks), projection([each * (1 + 1e-5) for each in ranks]))


@pytest.mark.parametrize("recipe", ["default", "likelihood"])
def test_each_stage_gives_what_its_version_gave(cli, tiny_model, tiny_data, home, recipe):
    run = ["run", "--recipe", recipe, "--model", tiny_model, "--data", tiny_data, "--json", "--set", *OPTIONS]
    tasks, records = cli(*run).json["tasks"], json.loads(GOLDEN.read_text())
    golden = records.setdefault(recipe, {})
    for task in tasks:
        folder, name = Path(task["path"]), task["name"]
        files = [path for path in sorted(folder.rglob("*")) if path.suffix in (".parquet", ".safetensors", ".json")]
        found = dotted(
            {path.name: fingerprint(path) for path in files if path.name not in (*OF_THIS_MACHINE, "manifest.json")}
        )
        version = ", ".join(sorted(versions(folder, home)))
        if os.environ.get("RALFIT_RECORD") and golden.get(name, {}).get("versions") != version:
            golden[name] = {
                "versions": version,
                "output": {key: " ".join(f"{x:.6g}" for x in found[key]) for key in found},
            }
            GOLDEN.write_text(json.dumps(records, indent=1, sort_keys=True) + "\n")
        assert golden[name]["versions"] == version, "record the new version with RALFIT_RECORD=1"
        expected = {key: list(map(float, text.split())) for key, text in golden[name]["output"].items()}
        assert found.keys() == expected.keys(), f"{name} needs a new version"
        assert [key for key in found if not same(found[key], expected[key])] == [], f"{name} needs a new version"
    assert {task["name"] for task in tasks} == set(golden)
