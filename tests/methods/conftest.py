import pytest
import tiny

from ralfit.config import resolve
from ralfit.methods.job import Job
from ralfit.methods.table import METHODS, steps
from ralfit.model.discovery import survey
from ralfit.probing.allocation import allocate
from ralfit.training.training_set import TrainingSet, answer_rows

QUICK = {
    "train.epochs": 2,
    "train.learning_rate": 5e-3,
    "allocate.mean_rank": 4,
    "method.options": {"truthx": {"steps": 20}, "grath": {"max_tokens": 4, "questions": 8}},
}


@pytest.fixture
def fit(tmp_path):
    """Runs a method's steps as the train task does, and returns each one's folder."""

    def run(name, lm, options=None, questions=None, **own):
        changes = QUICK | {"method.name": name} | (options or {})
        config = resolve("paper", changes).changed({f"method.options.{name}": own})
        questions = questions or tiny.questions(24)
        train, validation, method = questions[:-8], questions[-8:], METHODS[name]
        ranks = allocate(survey(lm.engine.model), None, config.allocate)
        training_set = TrainingSet(answer_rows(lm, train, config.train), [], []) if method.training_set else None
        folders = []
        for step in steps(name):
            out = tmp_path / f"{step.__name__}-{len(list(tmp_path.iterdir()))}"
            out.mkdir()
            job = Job(lm, config, train, validation, out, ranks, training_set, earlier=[*folders])
            step(job)
            folders.append(out)
        return folders

    return run
