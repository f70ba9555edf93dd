from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import tiny
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neural_network import MLPClassifier

from ralfit.config import AllocateConfig, ProbeConfig, resolve
from ralfit.data.own_answer import OwnAnswer
from ralfit.errors import InputError
from ralfit.model.discovery import survey
from ralfit.probing import mlp
from ralfit.probing.activations import extract, read_activations, write_activations
from ralfit.probing.allocation import allocate, ranks_for
from ralfit.probing.doubts import doubts
from ralfit.probing.probes import held_out, probe


def synthetic(strengths, rows=500, size=24):
    random = np.random.default_rng(0)
    labels = np.arange(rows) % 2 == 0
    features = random.normal(size=(len(strengths), rows, size)).astype(np.float32)
    features[:, :, :3] += np.array(strengths)[:, None, None] * labels[:, None]
    return features, labels, np.arange(rows) // 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_batched_mlp_matches_scikit_learn_within_its_seeds():
    features, labels, _ = synthetic([0, 0.8, 3], rows=4400)
    train, test, known = torch.tensor(features[:, :400]), torch.tensor(features[:, 400:]), torch.tensor(labels[:400])
    predictions = [mlp.predict(train, known, test, seed) for seed in range(4)]
    ours = (torch.stack(predictions).numpy() == labels[400:]).mean((0, 2))
    for module, accuracy in zip(features, ours, strict=True):
        fits = [MLPClassifier(random_state=seed).fit(module[:400], labels[:400]) for seed in range(6)]
        theirs = [fit.score(module[400:], labels[400:]) for fit in fits]
        assert min(theirs) <= accuracy <= max(theirs)
    assert torch.equal(mlp.predict(train[1:2], known, test[1:2], 0), predictions[0][1:2])


@pytest.mark.parametrize(("rows", "size"), [(83, 32), (130, 24), (213, 64), (57, 18)])
def test_a_probe_predicts_the_same_alone_as_among_others(rows, size):
    random = torch.Generator().manual_seed(rows)
    train, test = (torch.randn(5, count, size, generator=random) for count in (rows, 20_000))
    labels = torch.rand(rows, generator=random) > 0.5
    alone = [mlp.predict(own[None], labels, new[None], 0) for own, new in zip(train, test, strict=True)]
    assert torch.equal(torch.cat(alone), mlp.predict(train, labels, test, 0))


@pytest.mark.parametrize("kind", ["mlp-normed", "logistic-normed", "logistic"])
def test_probes_find_a_signal_and_none_in_shuffled_labels(kind):
    features, labels, groups = synthetic([3])
    (result,) = probe(features * (1e-3 if "normed" in kind else 1), labels, groups, ProbeConfig(kind=kind), 0)
    assert min(result["accuracy"], result["resplit"]) > 0.9
    assert result["shuffled"] < 0.65


def test_extraction_is_balanced_and_split_by_question(tmp_path):
    lm = tiny.lm()
    extract(lm, tiny.questions(), resolve(options={"probe.answers": 5}), tmp_path / "a.parquet")
    features, labels, groups = read_activations(tmp_path / "a.parquet", ["ffn-1"])
    assert features.shape == (1, 160, 32)
    tested = held_out(groups, 0)
    assert (labels[tested].mean(), tested.mean()) == (0.5, 0.2)
    assert not set(groups[tested]) & set(groups[~tested])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=80), st.floats(0, 100), st.integers(1, 64), st.booleans())
def test_ranks_sum_to_the_budget_and_follow_the_correlation(accuracies, sharpness, mean_rank, reward):
    ranks = ranks_for(accuracies, AllocateConfig(mean_rank=mean_rank, sharpness=sharpness, reward_below_chance=reward))
    assert sum(ranks) == mean_rank * len(accuracies)
    above = sorted((accuracy, rank) for accuracy, rank in zip(accuracies, ranks, strict=True) if accuracy >= 0.5)
    assert all(lower[1] <= higher[1] + 1 for lower, higher in pairwise(above))
    if sharpness == 0:
        assert set(ranks) == {mean_rank}


def test_chance_earns_nothing_except_in_the_papers_formula(caplog):
    assert ranks_for([0.5, 0.9, 0.1], AllocateConfig(mean_rank=2)) == [0, 6, 0]
    assert ranks_for([0.5, 0.9, 0.1], AllocateConfig(mean_rank=2, reward_below_chance=True)) == [0, 3, 3]
    found = survey(tiny.model())
    assert set(allocate(found, {site.name: 0.5 for site in found.sites}, AllocateConfig()).values()) == {4}
    assert "uniform" in caplog.text


def test_uniform_rank_8_on_llama_2_7b_has_the_papers_parameter_count():
    from ralfit.edits.lora import new_lora

    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig())
        ranks = allocate(survey(model), None, resolve("paper").allocate)
        with new_lora(model, ranks, 2, 0, 0) as adapter:
            assert adapter.get_nb_trainable_parameters()[0] == 5_963_776
        by_default = allocate(survey(model), None, AllocateConfig())
        assert {int(name.split(".")[2]) for name in by_default} == set(range(10, 32))


@pytest.mark.parametrize(
    ("kind", "targets", "leaves"),
    [
        ("llama", "qv", ["q_proj", "v_proj"]),
        ("llama", "vu", ["v_proj", "up_proj"]),
        ("gpt2", "od", ["c_proj", "c_proj"]),
        ("opt", "od", ["out_proj", "fc2"]),
        ("lfm2", "od", ["out_proj", "w2"]),
    ],
)
def test_target_matrices_are_discovered(kind, targets, leaves, caplog):
    ranks = allocate(survey(tiny.model(kind)), None, AllocateConfig(targets=targets))
    assert [name.rpartition(".")[2] for name in ranks] == leaves * 2
    assert "cannot be adapted" not in caplog.text


def test_modules_that_cannot_be_adapted_are_reported(caplog):
    assert len(allocate(survey(tiny.model("mixtral")), None, AllocateConfig())) == 2 * 4
    assert "model.layers.1 (ffn)" in caplog.text
    with pytest.raises(InputError, match="no separate Q"):
        allocate(survey(tiny.model("gpt2")), None, AllocateConfig(targets="qv"))


def test_probing_on_several_cores_gives_each_module_its_own_result_and_leaves_torch_as_it_was():
    data, before = synthetic([0, 0.3, 1, 3, 0.1], rows=200), torch.get_num_threads()
    results = {}
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results[threads] = probe(*data, ProbeConfig(), 0)
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
    torch.set_num_threads(before)
    assert results[3] == [pytest.approx(each, abs=0.06) for each in results[1]]
    assert results[3][3]["accuracy"] > 0.9 > results[3][0]["accuracy"]


def test_own_answers_are_probed_in_equal_numbers_and_all_closed_book_ones_are_kept(tmp_path):
    questions = [replace(q, false=(), context="stone" * (n % 2)) for n, q in enumerate(tiny.questions(60))]
    grades = ["right"] * 12 + ["declined"] * 8 + ["wrong"] * 40
    own = [OwnAnswer(q.id, "chat", "red drum", grade) for q, grade in zip(questions, grades, strict=True)]
    extract(tiny.lm(), questions, resolve(), path := tmp_path / "a.parquet", own)
    _, labels, groups = read_activations(path, ["ffn-1"])
    assert (labels.sum(), len(labels)) == (12, 24) and not {f"q{n}" for n in range(12, 20)} & set(groups)
    assert set(doubts(path, {"ffn-1": 0.6})) == {q.id for q in questions if not q.context}


def test_a_lucky_guess_is_doubted_more_than_an_answer_that_the_model_knows(tmp_path):
    lots, knows = np.random.default_rng(0), np.arange(200) % 2 == 0
    right = knows | (np.arange(200) == 1)
    rows = pa.table(
        {"question": np.arange(200).astype(str), "group": np.arange(200), "label": right, "recall": [True] * 200}
    )
    features = [(lots.normal(size=(200, 16)) + signal * knows[:, None]).astype(np.float32) for signal in (0, 2)]
    write_activations(path := tmp_path / "a.parquet", rows, {"noise": 16, "signal": 16}, [features])
    found = doubts(path, {"noise": 0.5, "signal": 0.9})
    assert found["0"] + 0.1 < found["1"] < 0.5 < found["3"]
