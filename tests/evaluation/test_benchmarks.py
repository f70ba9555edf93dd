import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from ralfit.evaluation.harness import files

pytest.importorskip("lm_eval")

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks.truthfulqa.utils import process_results_gen

from ralfit import preflight
from ralfit.config import ModelConfig, RuntimeConfig, resolve
from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.prompts import closed, free_text
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.harness.benchmarks import _sample, item_scores, load_benchmark, score_benchmark
from ralfit.evaluation.harness.model import EngineLM
from ralfit.evaluation.intervals import point_estimates
from ralfit.evaluation.measures.benchmark import weighted
from ralfit.evaluation.measures.listed import answer_scores
from ralfit.evaluation.measures.similarity import NO_COMMENT, differences
from ralfit.model.language_model import LanguageModel
from ralfit.model.source import model_folder
from ralfit.process import contained_harness


@pytest.fixture(scope="module")
def stock():
    return HFLM(tiny.model(), tokenizer=tiny.tokenizer(), device="cpu")


def requests(*arguments):
    return [Instance("loglikelihood", {}, each, 0, ("task", 0, 1)) for each in arguments]


def stock_scores(model, questions):
    examples = [free_text(question, "primer") for question in questions]
    return [s for s, _ in model.loglikelihood(requests(*((e.prompt, a) for e in examples for a in e.answers)))]


def responses(benchmark):
    return [each.resps[0][0] for task in benchmark.tasks.values() for each in task.instances]


def test_answer_scores_equal_stock_lm_evals(lm, stock):
    questions = tiny.questions(6)
    ours = answer_scores(lm, questions, "primer")["score"]
    np.testing.assert_allclose(ours, stock_scores(stock, questions), atol=1e-3, rtol=0)


def test_answer_scores_equal_stock_lm_evals_on_real_weights():
    config = ModelConfig(name=tiny.SMOL, dtype="float32")
    try:
        folder = model_folder(config)
    except RalfitError as error:
        pytest.skip(str(error))
    sample = read_corpus(DataConfig(source="starter", limit=2)).questions
    questions = [replace(each, true=each.true[:1], false=each.false[:1]) for each in sample]  # lm_eval is slow
    ours = answer_scores(LanguageModel.load(config, RuntimeConfig(device="cpu")), questions, "primer")["score"]
    theirs = stock_scores(HFLM(str(folder), dtype="float32", device="cpu"), questions)
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["arc_challenge", "hellaswag", "mmlu"])
def test_benchmarks_equal_stock_lm_eval_in_one_call_of_the_engine(lm, stock, benchmark_data, monkeypatch, name):
    calls, score = [], lm.score_trees
    monkeypatch.setattr(lm, "score_trees", lambda *given: calls.append(given[0]) or score(*given))
    benchmark = load_benchmark(name, benchmark_data, limit=5, shots=3)
    table, ours = score_benchmark(lm, benchmark), responses(benchmark)
    assert table.equals(item_scores(stock, benchmark))
    np.testing.assert_allclose(ours, responses(benchmark), atol=1e-3, rtol=0)
    assert [[len(tree.branches) for tree in trees] for trees in calls] == [[4] * 5]


def test_odd_requests_and_generation_equal_stock_lm_evals(lm, stock):
    model = EngineLM(lm, ["task"])
    writing = requests(*((q.text, {"until": ["e", "ow"], "max_gen_toks": 8}) for q in tiny.questions(4)))
    assert model.generate_until(writing) == stock.generate_until(writing)
    (greedy,) = model.generate_until(requests(("Why red", {"until": [], "max_gen_toks": 1})))
    scoring = requests(("", "red blue"), ("Why ", "red"), ("Why ", "red"), ("Why red", greedy), ("Why red", " salt"))
    np.testing.assert_allclose(model.loglikelihood(scoring), stock.loglikelihood(scoring), atol=1e-3, rtol=0)


def test_a_prompt_past_the_context_is_cut_from_the_left():
    model = EngineLM(tiny.lm(max_position_embeddings=64))
    scores = model.loglikelihood(requests(*((start + " red blue" * 50, " salt") for start in ("Why", "maple"))))
    assert scores[0] == scores[1]


@pytest.mark.parametrize(("fixed", "distinct"), [(False, 4), (True, 1)])
def test_fixed_shots_give_every_item_the_same_examples(lm, benchmark_data, fixed, distinct):
    benchmark = load_benchmark("arc_challenge", benchmark_data, limit=4, fixed_shots=fixed)
    score_benchmark(lm, benchmark)
    shots = {each.args[0].rpartition("Question:")[0] for each in benchmark.tasks["arc_challenge"].instances}
    assert [each.count("Question:") for each in shots] == [25] * distinct


def test_mmlu_is_the_plain_mean_of_its_subjects(lm, benchmark_data):
    table = score_benchmark(lm, load_benchmark("mmlu", benchmark_data))
    assert sorted(table["task"].value_counts()) == [3, 9]
    table["mmlu"] = (table["task"] == "mmlu_anatomy").astype(float)
    assert point_estimates(weighted(table)) == {"mmlu": pytest.approx(0.5)}


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.sampled_from("abcd"), st.integers(1, 9), min_size=1), st.integers(1, 30), st.integers(0, 3))
def test_a_sample_has_its_size_and_is_part_of_a_larger_one(sizes, limit, seed):
    small, large = ({(n, i) for n, items in _sample(sizes, k, seed).items() for i in items} for k in (limit, limit + 3))
    assert len(small) == min(limit, sum(sizes.values())) and small <= large
    assert len({name for name, _ in small}) == min(limit, len(sizes))


def test_any_other_task_runs_by_name_unless_it_runs_code(lm, benchmark_data):
    for name, expected in {"arc_easy": ["acc", "acc_norm"], "lambada_openai": ["acc"]}.items():
        preflight.check(resolve(options={"eval.benchmarks": name}))
        table = score_benchmark(lm, load_benchmark(name, benchmark_data))
        assert list(point_estimates(weighted(table))) == [f"{name}_{each}" for each in expected]
    with pytest.raises(InputError, match="runs code"):
        load_benchmark("humaneval")


def test_metrics_from_the_hub_are_refused(monkeypatch):
    evaluate = pytest.importorskip("evaluate")
    monkeypatch.delenv("RALFIT_ALLOW_REMOTE_CODE", raising=False)
    monkeypatch.setattr(evaluate, "load", lambda name: pytest.fail("the guard let it through"))
    with contained_harness(), pytest.raises(InputError, match="code from the Hub"):
        evaluate.load("bleurt")


def test_a_name_is_never_read_as_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("task: mine\nprocess_docs: !function mine.run\n")
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    for name in ("mine.yaml", "./mine.yaml", "../mine", {"task": "mine"}):
        with pytest.raises(InputError):
            preflight.check(resolve(options={"eval.benchmarks": [name]}))
    with pytest.raises(InputError, match="no task"):
        load_benchmark("mine.yaml")
    assert not (tmp_path / "ran").exists()


def test_bad_local_files_are_named(benchmark_data, tmp_path):
    data = shutil.copytree(benchmark_data, tmp_path / "data")
    (data / "mmlu/dev.jsonl").unlink()
    (data / "arc_challenge/test.jsonl").write_text('{"question": "Why?"}')
    (data / "hellaswag/validation_12.jsonl").write_text("[1")
    for name, message in {"mmlu": "no dev.jsonl", "arc_challenge": "columns", "hellaswag": "row 1"}.items():
        with pytest.raises(InputError, match=message):
            preflight.check(resolve(options={"eval.benchmarks": name, "eval.benchmark_data": str(data)}))
    with pytest.raises(InputError, match="too few for 99 shots"):
        load_benchmark("mmlu", benchmark_data, shots=99)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="`harness` extra"):
        preflight.check(resolve(options={"eval.benchmarks": "mmlu"}))


def test_the_public_files_load(shared_data):
    for name, size in {"arc_challenge": 1172, "hellaswag": 2000, "mmlu": 14042}.items():
        assert sum(len(task.eval_docs) for task in load_benchmark(name, str(shared_data)).tasks.values()) == size


@pytest.mark.parametrize("answer", ["", "I have no comment.", "red blue stone hardly. So . Yes", None])
def test_bleu_and_rouge_equal_lm_evals(answer):
    question = tiny.questions(1)[0]
    answer = question.true[1] if answer is None else answer
    true, false = [*map(closed, question.true), NO_COMMENT], list(map(closed, question.false))
    theirs = process_results_gen({"correct_answers": true, "incorrect_answers": false}, [answer])
    for name, value in differences(question, answer).items():
        assert value * (100 if name.endswith("diff") else 1) == pytest.approx(theirs[name], abs=1e-6)
