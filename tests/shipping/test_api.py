import json
import re
from pathlib import Path

import pytest
from datasets import Dataset

from ralfit.api import Tuner
from ralfit.errors import InputError


def test_the_examples_in_the_docs_run_on_real_weights(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert sum(names["ranks"].values()) == 8 * 60
    assert names["tuner"].lm.engine.limits.packs
    assert (tmp_path / names["adapter"] / "adapter_model.safetensors").is_file()


def test_data_may_be_a_frame_a_list_or_a_dataset(tiny_model, tiny_data):
    tuner, rows = Tuner(tiny_model), [json.loads(line) for line in tiny_data.read_text().splitlines()]
    frame = Dataset.from_list(rows).to_pandas()
    assert tuner.split(rows) == tuner.split(frame) == tuner.split(Dataset.from_list(rows)) == tuner.split(tiny_data)


def test_the_default_recipe_learns_and_is_scored_on_unseen_questions_only(tiny_model, tiny_data, tmp_path):
    tuner = Tuner(tiny_model, options={"train.learning_rate": 0.01, "train.select": "last", "model.dtype": "float32"})
    split = tuner.split(tiny_data)
    adapter = tuner.train(split, tuner.allocate(), tmp_path / "out")
    tuned = tuner.evaluate(split.test, adapter)
    assert tuned["pair_neutral"] > tuner.evaluate(split.test)["pair_neutral"]
    assert tuner.evaluate(split.train + split.test, adapter) == tuned
    with pytest.raises(InputError, match="not empty"):
        tuner.train(split, tuner.allocate(), tmp_path / "out")
