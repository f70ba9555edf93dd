import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import tiny
from operations.rig import small_options

from ralfit.api import Tuner
from ralfit.config import Config, resolve
from ralfit.config.resolver import RECIPES
from ralfit.errors import InputError, RalfitError
from ralfit.evaluation.comparison import Entry, compare
from ralfit.evaluation.scores import Scores
from ralfit.flows.points import points, sweep_plan
from ralfit.methods.table import METHODS, steps
from ralfit.report.comparison import write_comparison

QUICK = [
    "train.epochs=1",
    "eval.ordinary_limit=0",
    "eval.orders=false",
    "eval.blind=false",
    "eval.generate=false",
    "probe.kind=logistic",
]
QUESTIONS = tiny.questions(40)


@pytest.fixture
def common(tiny_model, tiny_data):
    return ["--recipe", "paper", "--model", tiny_model, "--data", tiny_data, "--folds", 1, "--json", "--set", *QUICK]


@pytest.fixture
def jobs(monkeypatch):
    """Every job that a method's step is given."""
    seen = []
    for function in {step for name in METHODS for step in steps(name)}:
        module = sys.modules[function.__module__]
        monkeypatch.setattr(module, function.__name__, lambda job, run=function: (seen.append(job), run(job)))
    return seen


def states(result):
    return {task["name"]: task["state"] for task in result["tasks"]}


def ids_tested(result):
    folder = next(task["path"] for task in result["tasks"] if task["name"] == "dataset")
    return set(pd.read_parquet(Path(folder) / "fold0-test.parquet")["id"])


def test_all_methods_run_without_a_test_question_and_one_failure_spares_the_rest(cli, common, jobs, monkeypatch):
    def broken(job):
        raise RalfitError("no room")

    small = ["method.options.truthx.steps=5", "method.options.grath.max_tokens=3"]
    with monkeypatch.context() as patch:
        patch.setattr("ralfit.methods.red.tune", broken)
        failed = cli("compare", *common, *small)
    rows = {row["name"]: row for row in json.loads(failed.out)["rows"]}
    assert (failed.code, list(rows)) == (1, ["base", *METHODS])
    assert "train-red-fold0 failed: no room" in failed.err
    assert [name for name, row in rows.items() if not row["metrics"]] == ["red"]

    result = cli("rerun", "last", "--json").json
    computed = {name for name, state in states(result).items() if state == "computed"}
    assert computed == {"train-red-fold0", "evaluate-tuned-answers-red-fold0", "report"}
    base, *methods = result["rows"]
    assert all(row["metrics"]["mc2"] != base["metrics"]["mc2"] for row in methods)
    assert {row["name"]: row["parameters"] for row in methods}["red"] == 2 * 2 * 32
    assert {job.config.method.name for job in jobs} == set(METHODS)
    given = {question.id for job in jobs for question in (*job.train, *job.validation)}
    given |= {row["question"] for job in jobs if job.training_set for row in job.training_set.answers}
    assert len(given) == 32
    assert not given & ids_tested(result)


def test_a_methods_own_data_counts_by_content_and_loses_held_out_questions(cli, common, jobs, tmp_path):
    own = tiny.save_questions(tmp_path / "own.jsonl", 45)  # the run's 40 questions, and five more

    def run(path):
        return cli("run", "--method", "icd", *common, f"method.options.icd.data={path}").json

    result = run(own)
    trained = {question.id for question in jobs[0].train}
    assert len(trained) == 45 - len(jobs[0].validation) - len(ids_tested(result))
    assert not trained & ids_tested(result)
    assert result["adapters"] == []
    assert states(run(moved := own.rename(tmp_path / "moved.jsonl")))["train-weak-model-fold0"] == "cached"
    assert states(run(tiny.save_questions(moved, 46)))["train-weak-model-fold0"] == "computed"


def test_a_sweep_shares_work_and_sharpness_zero_is_uniform(cli, common):
    over = ["--over", "allocate.sharpness=0,2", "method.name=lora-dpo,ralfit", "--seeds", "1,2"]
    result = cli("sweep", *common, *over).json
    rows = {row["name"]: row for row in result["rows"]}
    assert rows["sharpness=0.0, ralfit"]["seeds"] == rows["sharpness=2.0, lora-dpo"]["seeds"]
    assert rows["sharpness=2.0, lora-dpo"]["against"] == "sharpness=2.0, ralfit"
    computed = [name for name, state in states(result).items() if state == "computed"]
    for start in ("probe-ffn-0", "train-reference", "evaluate-base"):
        assert sum(name.startswith(start) for name in computed) == 2
    assert Path(result["report"]).with_name("scores.png").stat().st_size


def test_run_works_on_an_encoder_decoder(cli, common, tmp_path):
    result = cli("run", *common, "--model", tiny.save_model(tmp_path / "t5", "t5")).json
    assert {name.partition(".")[0] for name in result["ranks"][0]} == {"encoder", "decoder"}
    assert result["metrics"]["tuned"]["mc2"] != result["metrics"]["base"]["mc2"]


def entry(name, against, *right_by_seed):
    def folds(right):
        rows = [(q.id, a, a == "t", (n < right) == (a == "t")) for n, q in enumerate(QUESTIONS) for a in "tf"]
        return [
            {"answers": pd.DataFrame(rows, columns=["question", "answer", "true", "score"]).astype({"score": float})}
        ]

    seeds = {seed: Scores(QUESTIONS, folds(10), folds(right)) for seed, right in enumerate(right_by_seed)}
    return Entry({"name": name, "settings": {"k": name}}, against, seeds)


def test_a_difference_is_beyond_noise_only_if_every_seed_agrees():
    base, _, steady, lucky = compare([entry("a", "a", 12, 12), entry("b", "a", 30, 34), entry("c", "a", 40, 11)])[
        "rows"
    ]
    assert (base["metrics"]["mc1"], steady["metrics"]["mc1"]) == pytest.approx((0.25, 0.8))
    assert steady["difference"]["mc1"]["seeds"] == pytest.approx([0.45, 0.55])
    assert lucky["difference"]["mc1"]["interval"][0] > 0
    assert (steady["difference"]["mc1"]["moved"], lucky["difference"]["mc1"]["moved"]) == (1, 0)


def test_a_comparison_concludes_which_row_leads_and_whether_beyond_noise():
    best, lead = compare([entry("a", "a", 30), entry("b", "a", 31), entry("c", "a", 11)])["findings"]
    assert "the best is b: MC1 +52.5" in best
    assert lead.startswith("Its lead over a is +2.5") and lead.endswith("within noise.")
    assert compare([entry("a", "a", 11)])["findings"][0].startswith("Ship none")


def test_the_python_api_gives_the_bytes_and_metrics_of_a_run_for_every_method(cli, tiny_model, tiny_data, tmp_path):
    options = dict(
        each.split("=") for each in [*QUICK, "method.options.truthx.steps=5", "method.options.grath.max_tokens=3"]
    )
    options |= {
        "eval.generate": None,
        "eval.generate_tokens": 3,
        "train.anchor_data": small_options(tiny_model, tiny_data)["train.anchor_data"],
    }
    settings = [f"{key}={'null' if value is None else value}" for key, value in options.items()]
    result = cli("compare", "--model", tiny_model, "--data", tiny_data, "--json", "--set", *settings).json
    folders = {task["name"]: Path(task["path"]) for task in result["tasks"]}
    for row in result["rows"][1:]:
        tuner = Tuner(tiny_model, options=options | {"method.name": row["name"]})
        split, out = tuner.split(tiny_data), tmp_path / row["name"]
        probed = METHODS[row["name"]].ranks in ("probed", "shuffled")
        adapter = tuner.train(split, tuner.allocate(tuner.probe(split.train) if probed else None), out)
        stored = folders[f"train-{row['name']}-fold0"]
        for file in [*stored.rglob("*.safetensors"), stored / "policy.json"]:
            assert (out / file.relative_to(stored)).read_bytes() == file.read_bytes(), row["name"]
        expected = {name: value for name, value in row["metrics"].items() if name != "mc1_answer_only"}
        found = tuner.evaluate(split.test, adapter)
        assert {name: found[name] for name in expected} == pytest.approx(expected), row["name"]


def test_names_are_escaped(tmp_path):
    write_comparison("<i>", [entry("<b>$x^", "", 12), entry("<u>", "")], True, [], tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$x^" in page
    assert not any(tag in page for tag in ("<i>", "<u>", "<b>$"))


@pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPES.glob("sweep-*.toml")))
def test_sweep_recipes_expand(recipe):
    grid = points(resolve(recipe), *sweep_plan(recipe, None, None, None))
    assert len({config.model_dump_json() for point in grid for config in point.configs}) == 3 * len(grid) >= 12
    assert sweep_plan(recipe, None, None, 7)[1] is None


@pytest.mark.parametrize(
    ("over", "seeds", "message"),
    [
        ({}, None, "nothing to vary"),
        ({"train.betta": [1]}, None, "did you mean train.beta"),
        ({"train.beta": [1, 0]}, None, "greater than 0"),
        ({"train.beta": [1, "1.0"]}, None, "listed twice"),
        ({"train.beta": 1}, None, "needs a list"),
        ({"train.beta": [1]}, [3, 3], "seed is listed twice"),
        ({"seed": [1, 2]}, None, "--seeds"),
        ({"method.name": ["dola"]}, None, "method.name"),
        ({"method.options.iti.alpha": [1]}, None, "unknown option"),
        ({"method.options.iti.strengths": [1]}, None, "does not run"),
        ({"train.epochs": list(range(1, 600))}, [1, 2], "at most 1,000"),
    ],
)
def test_bad_sweeps_are_refused(over, seeds, message):
    with pytest.raises(InputError, match=message):
        points(Config(), over, seeds)
