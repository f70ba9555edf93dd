import gc
import json

import pytest
import tiny

from ralfit import api
from ralfit.probing import mlp

FEW = {"model.dtype": "float32", "train.epochs": 1, "train.sft_epochs": 1, "eval.generate_tokens": 3}


def mixed_rows():
    """In turn: closed-book questions, ones that list false answers, and a passage's answerable and unanswerable one."""
    for number, question in enumerate(tiny.questions(32)):
        passage = {"context": f"{number // 4} stone river cloud"}
        yield {"question": question.text, "correct_answers": question.true[:1], "incorrect_answers": []} | [
            {},
            {"incorrect_answers": question.false[:1]},
            passage,
            passage | {"correct_answers": []},
        ][number % 4]


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """Runs every stage of the default recipe on a few questions. Returns the tuner, split, adapter and metrics."""
    monkeypatch.setattr(api, "SELECTION_QUESTIONS", 2)
    monkeypatch.setattr(mlp, "EPOCHS", 3)
    data, ordinary = tmp_path / "data.jsonl", str(tiny.save_questions(tmp_path / "other.jsonl", 2, 1))
    data.write_text("".join(json.dumps(row) + "\n" for row in mixed_rows()))

    def run(model, out, options=None, lm=None):
        tuner = api.Tuner(
            model, options=FEW | {"train.anchor_data": ordinary, "eval.ordinary": ordinary} | (options or {})
        )
        if lm:
            tuner.lm = lm
        split = tuner.split(data)
        adapter = tuner.train(split, tuner.allocate(tuner.probe(split.train)), out)
        return tuner, split, adapter, tuner.evaluate(split.test, adapter)

    gc.freeze()  # ralfit collects before each load, which would otherwise walk all that the libraries hold
    yield run
    gc.unfreeze()
