import pytest
import tiny

from ralfit.api import Tuner

FEW = {
    "model.dtype": "float32",
    "train.epochs": 1,
    "train.select": "last",
    "train.prompt": "chat",
    "eval.prompt": "chat",
    "eval.generate": True,
    "eval.generate_tokens": 3,
}


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """Runs the default recipe's stages on a few questions. Returns the tuner, the split, the adapter and metrics."""
    folder = tmp_path_factory.mktemp("few")
    data, ordinary = tiny.save_questions(folder / "data.jsonl", 16), tiny.save_questions(folder / "other.jsonl", 2, 1)

    def run(model, out, options=None, lm=None):
        sets = {"train.anchor_data": str(ordinary), "eval.ordinary": str(ordinary)}
        tuner = Tuner(model, options=FEW | sets | (options or {}))
        if lm:
            tuner.lm = lm
        split = tuner.split(data)
        adapter = tuner.train(split, tuner.allocate(tuner.probe(split.train)), out)
        return tuner, split, adapter, tuner.evaluate(split.test[:2], adapter)

    return run
