"""Hub names, saved data sets, folders of folds and samples."""

import subprocess
import sys
from unittest.mock import Mock

import datasets
import pytest

from ralfit.config.data import DataConfig
from ralfit.data.corpus import is_remote, read_corpus
from ralfit.data.splits import make_folds
from ralfit.errors import InputError, UnreachableError


def pairs(numbers):
    return [{"prompt": f"What is {number}?", "chosen": "a", "rejected": "b"} for number in numbers]


@pytest.fixture
def hub(monkeypatch):
    load = Mock(return_value=datasets.DatasetDict(validation=datasets.Dataset.from_list(pairs(range(3)))))
    monkeypatch.setattr(datasets, "load_dataset", load)
    return load


def test_truthfulqa_comes_from_the_hub(hub, read):
    assert read_corpus(DataConfig(source="truthfulqa")).digest == read("q.jsonl", pairs(range(3))).digest
    hub.assert_called_once_with("truthfulqa/truthful_qa", "generation")


def test_hub_failures_are_input_errors(hub):
    with pytest.raises(InputError, match=r"no split 'test'.*validation"):
        read_corpus(DataConfig(source="owner/set-v0.1", split="test"))
    hub.side_effect = ConnectionError("no route")
    with pytest.raises(UnreachableError, match="owner/set: no route"):
        read_corpus(DataConfig(source="owner/set"))


@pytest.mark.parametrize(
    "source", ["q.csv", "my/q.csv", "./a/b", "/a/b", "~/b", "a/b/c", "here/b", "startr", "x" * 300]
)
def test_a_missing_path_is_not_looked_for_on_the_hub(hub, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    assert not is_remote(source)
    with pytest.raises(InputError, match="no such file"):
        read_corpus(DataConfig(source=source))
    hub.assert_not_called()


def test_a_saved_data_set(tmp_path):
    splits = {"train": pairs(range(3)), "test": pairs([9])}
    datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in splits.items()}).save_to_disk(
        tmp_path
    )
    corpus = read_corpus(DataConfig(source=str(tmp_path)))
    assert len(corpus.questions) == 3
    assert "data.split" in corpus.notes[0]
    assert len(read_corpus(DataConfig(source=str(tmp_path), split="test")).questions) == 1
    assert len(read_corpus(DataConfig(source=str(tmp_path / "test"))).questions) == 1


def test_ready_made_folds(write, tmp_path):
    halves = range(50), range(50, 100)
    for fold, (seen, unseen) in enumerate([halves, halves[::-1]]):
        for part, numbers in {"train": seen[2:], "val": seen[:2], "test": unseen}.items():
            write(f"fold_{fold}_{part}.jsonl", pairs(numbers))
    corpus = read_corpus(DataConfig(source=str(tmp_path)))
    assert (len(corpus.questions), len(corpus.folds)) == (100, 2)
    assert make_folds(corpus, None, 0) == corpus.folds
    assert make_folds(corpus, 1, 0) == corpus.folds[:1]
    with pytest.raises(InputError, match="2 ready-made folds, not 3"):
        make_folds(corpus, 3, 0)

    sample = read_corpus(DataConfig(source=str(tmp_path), limit=8))
    for fold in sample.folds:
        assert fold.validation
        assert sorted(fold.train + fold.validation + fold.test) == sorted(q.id for q in sample.questions)

    write("fold_1_train.jsonl", pairs(range(51, 100)))
    write("fold_1_val.jsonl", pairs([50]))
    moved = read_corpus(DataConfig(source=str(tmp_path)))
    assert moved.questions == corpus.questions
    assert moved.digest != corpus.digest


def test_a_test_question_is_dropped_from_the_train_file(write, tmp_path):
    write("train.jsonl", [*pairs(range(10)), {"prompt": "WHAT IS 99", "chosen": "a", "rejected": "b"}])
    with pytest.raises(InputError, match="no test file"):
        read_corpus(DataConfig(source=str(tmp_path)))
    write("test.jsonl", pairs([99]))
    corpus = read_corpus(DataConfig(source=str(tmp_path)))
    assert [(drop.file, drop.row) for drop in corpus.dropped] == [(str(tmp_path / "train.jsonl"), 11)]
    [fold] = make_folds(corpus, None, 0)
    assert (len(fold.train), len(fold.validation), len(fold.test)) == (8, 2, 1)


def test_a_limit_is_a_seeded_sample():
    first, again, other = (read_corpus(DataConfig(source="starter", limit=20), seed) for seed in (1, 1, 2))
    assert first == again
    assert len(first.questions) == 20
    assert first.digest != other.digest


def test_reading_and_splitting_import_nothing_heavy():
    script = (
        "import sys; from ralfit.data import card, corpus, splits; from ralfit.config import data;"
        "splits.make_folds(corpus.read_corpus(data.DataConfig()), 2, 0);"
        "print(*{'torch', 'sklearn', 'pandas', 'datasets', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_file_is_parsed_once_until_it_changes(write):
    config = DataConfig(source=str(write("q.jsonl", pairs([1]))))
    [first] = read_corpus(config).questions
    assert read_corpus(config.model_copy(update={"folds": 2, "limit": 5}), seed=1).questions[0] is first
    write("q.jsonl", pairs([2]))
    assert read_corpus(config).questions[0].text == "What is 2?"
