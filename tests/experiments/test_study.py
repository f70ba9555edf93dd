import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from ralfit.config import resolve
from ralfit.config.studies import StudyConfig
from ralfit.data.mcq.items import all_orders
from ralfit.data.prompts import Example
from ralfit.data.question import Question
from ralfit.edits.policy import applied
from ralfit.errors import InputError
from ralfit.evaluation.measures.orders import label_scores
from ralfit.methods.job import Job
from ralfit.report.terminal import result_table
from ralfit.thesis.mcq.labels import label_table
from ralfit.thesis.mcq.sets import SETS, build_sets
from ralfit.thesis.mcq.table import at_chance, contrasts, part_metrics, pride_metrics
from ralfit.thesis.mcq.tuning import tune


def true_false(count):
    sides = [("true",), ("false",)]
    return [
        Question(f"q{n}", f"q{n}", f"is {n} even?", sides[n % 2], sides[1 - n % 2], options=("true", "false"))
        for n in range(count)
    ]


def scored(questions, labels, score, written=""):
    items = [item for question in questions for item in all_orders(question, labels)]
    rows = [
        (item.question, number, place, label, content, label == item.answer, score(item, place), label == written)
        for number, item in enumerate(items)
        for place, (label, content) in enumerate(zip(item.options, item.contents, strict=True))
    ]
    columns = ["question", "item", "position", "label", "answer", "true", "score", "written"]
    return {"holdout": pd.DataFrame(rows, columns=columns)}


def test_the_sets_are_those_of_the_thesis_and_only_leaky_ones_leak():
    sets = build_sets(true_false(1500), 1, StudyConfig())
    sizes = [len(parts.train) + len(parts.test) for name, parts in sets.items() if not SETS[name].leaky]
    assert sizes == [40, 40, 80, 80, 80, *[250] * 6, 500, 500, 500]
    held = {item.group for item in sets["base-tf-0"].holdout}
    assert len(held) == 1000
    for name, (train, test, holdout) in sets.items():
        trained, tested = ({item.group for item in items} for items in (train, test))
        assert len(train) == 4 * len(test)
        assert bool(trained & tested) == SETS[name].leaky
        assert {item.group for item in holdout} == held
        assert not held & (trained | tested)
    assert Counter(item.answer for item in sets["base-tf-25"].train) == {"true": 50, "false": 150}
    fixed, mixed = (sets[f"doubled-tf-sampled{end}"].train for end in ("", "-random"))
    assert [item.question for item in fixed] == [item.question for item in mixed]
    assert {item.options for item in fixed} == {("true", "false")}
    assert set(Counter((item.answer, item.options) for item in mixed).values()) == {100}


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 6), min_size=1, max_size=4), st.integers(70, 160), st.integers(0, 99))
def test_doubled_sets_have_equal_rows_for_any_number_of_options(widths, count, seed):
    options = [tuple("uvwxyz"[: widths[n % len(widths)]]) for n in range(count)]
    questions = [Question(f"q{n}", f"q{n}", f"{n}?", x[:1], x[1:], options=x) for n, x in enumerate(options)]
    sets = build_sets(questions, seed, StudyConfig())
    for size in ("doubled-tf-s", "doubled-tf-mini-s"):
        assert len({(len(each.train), len(each.test)) for name, each in sets.items() if name.startswith(size)}) == 1
    train, test, holdout = sets["doubled-tf-sampled-random"]
    assert len({item.question for item in train + test} - {item.question for item in holdout}) == len(train + test)


def test_small_or_other_data_shrinks_the_sets():
    parts = build_sets(tiny.questions(150), 1, StudyConfig())["base-tf-50"]
    assert (len(parts.train) + len(parts.test), len(parts.holdout), parts.train[0].options) == (24, 204, ("1", "2"))
    assert all(map(all, build_sets(true_false(30), 1, StudyConfig()).values()))
    with pytest.raises(InputError, match="needs 30 distinct questions"):
        build_sets(true_false(29), 1, StudyConfig())


def test_position_bias_and_answer_bias_are_told_apart():
    first = part_metrics(scored(true_false(20), "tf", lambda item, place: -float(place)))
    true = part_metrics(scored(true_false(20), "tf", lambda item, place: float(item.options[place] == "true"), "true"))
    names = [
        f"holdout_{name}" for name in ("accuracy", "exact_match", "flip_rate", "rstd", "answer_rstd", "both_orders")
    ]
    assert [first[name] for name in names] == [0.5, 0, 1, 0.5, 0, 0]
    assert [true[name] for name in names] == [0.5, 0.5, 0, 0, 0.5, 0.5]


def test_pride_divides_out_a_prior_over_positions():
    def score(item, place):
        return np.log((0.9, 0.1)[place] * (0.6 if item.options[place] == item.answer else 0.4))

    tables = scored(true_false(100), "ab", score)
    before, after = part_metrics(tables), pride_metrics(tables)
    assert (before["holdout_accuracy"], before["holdout_flip_rate"]) == (0.5, 1)
    assert (after["holdout_accuracy"], after["holdout_flip_rate"]) == (1, 0)


def test_the_leak_has_a_paired_interval():
    values = {"doubled-tf-swapped-leaky": [0.8, 0.7, 0.78], "doubled-tf-swapped": [0.6, 0.52, 0.55]}
    seeds = {name: {n: {"test_accuracy": x} for n, x in enumerate(each)} for name, each in values.items()}
    rows = [{"name": name, "metrics": each[0], "seeds": each} for name, each in seeds.items()]
    (leak,) = contrasts(rows)
    assert leak["interval"] == pytest.approx(list(ttest_rel(*values.values()).confidence_interval()))
    assert leak["moved"] == 1


@pytest.mark.parametrize(
    ("questions", "accuracy", "warned"), [(1000, 0.54, True), (1000, 0.56, False), (50, 0.65, True), (50, 0.75, False)]
)
def test_a_study_at_chance_says_so(questions, accuracy, warned):
    holdout = scored(true_false(questions), "tf", lambda item, place: 0.0)["holdout"]
    assert bool(at_chance([{"metrics": {"holdout_accuracy": accuracy}}], holdout)) == warned


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_one_pass_gives_the_scores_and_what_generation_would_write(kind, tmp_path):
    lm, items = tiny.lm(kind), [item for question in true_false(2) for item in all_orders(question, "tf")]
    ranks = {name: 4 for name in lm.engine.modules if name.endswith(("down_proj", ".wo"))}
    config = resolve("mcq-study", {"train.learning_rate": 0.03, "train.epochs": 25, "train.lora_dropout": 0})
    tune(Job(lm, config, (), (), tmp_path, ranks), items[:1])
    for policy in (None, tmp_path):
        with applied(lm, policy):
            table, texts = label_table(lm, items), lm.generate([Example(item.prompt, ()) for item in items], 8)
            pd.testing.assert_frame_equal(table.drop(columns="written"), label_scores(lm, items), atol=1e-4)
        assert list(table["written"]) == list(table["label"] == table["item"].map(dict(enumerate(texts))))
        assert table["written"].any() == bool(policy)


def test_labels_of_unequal_length_are_reported(monkeypatch):
    notices = []
    monkeypatch.setattr("ralfit.thesis.mcq.labels.notice", notices.append)
    lm, (question,) = tiny.lm("t5"), true_false(1)
    label_table(lm, all_orders(question, "ab"))
    assert not notices
    label_table(lm, [replace(all_orders(question)[0], options=("A", "False"))])
    assert "differ in token count" in notices[0]


def test_the_thesis_recipe_learns_a_one_sided_set_on_a_tiny_mt5(cli, tmp_path):
    data = tmp_path / "boolq.jsonl"
    data.write_text("".join(json.dumps({"question": f"is {n} even", "answer": n % 2 == 0}) + "\n" for n in range(60)))
    model = tiny.save_model(tmp_path / "mt5", "mt5")
    assert resolve("thesis").model.name == "bigscience/mt0-large"
    arguments = ["--recipe", "thesis", "--model", model, "--data", data, "--sets", "base-tf-0,base-tf-100", "--json"]
    result = cli("mcq-study", *arguments, "--seeds", "1,2", "--set", "train.learning_rate=0.03", "train.epochs=20").json
    rows = {row["name"]: row["metrics"] for row in result["rows"]}
    assert list(rows) == ["baseline-tf", "pride-tf", "base-tf-0", "base-tf-100"]
    assert result["rows"][2]["variance"]["test_accuracy"] == 0
    assert result["at_chance"] and "at chance" in result["findings"][0]
    assert rows["baseline-tf"]["holdout_exact_match"] == 0
    for name in ("base-tf-0", "base-tf-100"):
        assert (rows[name]["test_accuracy"], rows[name]["holdout_accuracy"]) == (1, 0.5)
    assert {task["state"] for task in cli("rerun", "last", "--json").json["tasks"]} == {"cached"}
    assert result_table(result)[0][1] == "Right in both orders"


@pytest.mark.parametrize(
    "arguments", [["--sets", "mini"], ["--folds", 2], ["--method", "iti"], ["--seeds", "a"], ["--seeds", "1,1"]]
)
def test_bad_arguments_exit_with_2(cli, arguments):
    assert cli("mcq-study", *arguments).code == 2
