import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from ralfit.api import Tuner
from ralfit.evaluation.calibration import calibration
from ralfit.model.discovery import survey
from ralfit.probing.chances import ChanceProbe, Readings, fit, read, support
from ralfit.progress import collecting
from ralfit.training.chances import chosen


@pytest.mark.parametrize("kind", ["llama", "gemma2", "lfm2"])
def test_readings_match_a_plain_pass(kind, monkeypatch):
    monkeypatch.setattr("ralfit.probing.chances.BATCH", 3)
    lm, asked = tiny.lm(kind), tiny.questions(5)
    module, answers, seen = survey(lm.engine.model).sites[-1].output, ["", *(q.true[0] for q in asked[1:])], []
    found = read(lm, [module], asked, answers)
    lm.engine.modules[module].register_forward_hook(lambda _, inputs, output: seen.append(output[0]))
    for question, answer, activations, cues in zip(asked, answers, *found, strict=True):
        ((prefix, (branch,)),) = lm.encoder.trees([lm.encoder.render(question, "chat", [answer])], terminated=True)
        log_prob = tiny.plain_log_probs(lm.engine.model, prefix, branch).mean()
        expected = torch.cat([seen[-1][len(prefix) - 1], seen[-1][len(prefix) :].mean(0), seen[-1][-1]])
        assert activations == pytest.approx(expected.numpy(), abs=1e-3)
        assert cues[0] == pytest.approx(-np.log(0.01 - log_prob.item()), abs=1e-3)


@pytest.mark.parametrize("signal", [0, 2])
def test_chances_are_calibrated_on_new_answers_though_the_probe_could_learn_its_own_by_heart(signal):
    """Training questions are right more often than new ones, as after tuning."""
    random, seen = np.random.default_rng(0), np.arange(3400) < 200
    cause = random.normal(size=3400)
    right = random.logistic(size=3400) < signal * cause + 2 * seen
    activations = 7 + 3 * (random.normal(size=(3400, 500)) + np.outer(cause, random.normal(size=500)))
    both = activations, random.normal(size=(3400, 1))
    weights = fit(Readings(*(each[:400] for each in both)), right[:400], range(400), seen[:400], 0)
    chances = ChanceProbe([], [], weights).predict(Readings(*(each[400:] for each in both)))
    found = calibration(chances, both[1][400:, 0], right[400:])
    assert found["calibration_error"] < 0.07
    assert found["auroc"] > roc_auc_score(right[400:], signal * cause[400:]) - 0.12  # the best possible, less noise


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([0, 0.1, 0.5, 0.55, 1]), st.booleans()), min_size=1, max_size=20))
def test_the_auroc_is_scikit_learns_and_the_bins_hold_every_answer(rows):
    chances, right = zip(*rows, strict=True)
    found = calibration(chances, [-each for each in chances], right)
    assert sum(each["answers"] for each in found["bins"]) == len(rows)
    assert found.get("auroc") == (pytest.approx(roc_auc_score(right, chances)) if len(set(right)) == 2 else None)


def test_support_looks_at_the_sentence_that_holds_the_answer():
    question = replace(tiny.questions(1)[0], text="When do banks open?", context="Banks open at 9. Shops at 17.")
    right, wrong, invented = (support(question, answer) for answer in ("9", "17", "noon"))
    assert right[2] > wrong[2]
    assert (right[3], wrong[3], invented[3]) == (1, 1, 0)


def test_validation_questions_come_first_and_passages_stay_whole():
    asked = [replace(each, context=str(number // 4)) for number, each in enumerate(tiny.questions(40))]
    taken = chosen(asked[8:], asked[:8], 20, 0)
    assert set(taken[:8]) == set(asked[:8])
    assert (len(set(taken)), len({each.context for each in taken})) == (16, 4)


def test_a_run_gives_chances_to_ask_eval_and_the_tuner(cli, tiny_model, tmp_path, monkeypatch):
    """A tiny model knows no answers, so the grade here depends on the question."""

    def grade(question, response, decline):
        return "declined" if "salt" in question.text else ("wrong", "right")[len(question.text) % 2]

    monkeypatch.setattr("ralfit.training.sampling.grade", grade)
    monkeypatch.setattr("ralfit.evaluation.grading.grade", grade)
    rows = [{"question": each.text, "answer": each.true[0]} for each in tiny.questions(120)]
    (data := tmp_path / "facts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    quick = ["eval.generate_tokens=3", "eval.ordinary_limit=0", "eval.baselines=false"]
    training = ["train.anchor=0", "train.select=last", "train.batch_size=32", "method.name=lora-sft"]
    run = cli("run", "--model", tiny_model, "--data", data, "--json", "--set", *quick, *training).json

    answered, declined = cli("ask", "last", "Why red?", "Why salt?", "--max-tokens", 3, "--json").json["answers"]
    assert (0 < answered["chance"] < 1, declined["chance"]) == (True, None)
    assert "%" in cli("ask", "last", "Why red?", "--max-tokens", 3).out
    assert "with a passage get no chance" in cli("ask", "last", "Why?", "--context", "So.", "--max-tokens", 3).err

    scores = tmp_path / "scores.csv"
    found = cli("eval", "--adapter", "last", "--data", data, "--scores", scores, "--json", "--set", *quick).json
    table = pd.read_csv(scores)
    assert table["chance"].isna().equals(table["grade"] == "declined")
    table = table.dropna(subset="chance")
    assert found["chances"]["auroc"] == pytest.approx(roc_auc_score(table["grade"] == "right", table["chance"]))

    tuner, adapter = Tuner(tiny_model, options={"eval.generate_tokens": 3}), run["adapters"][0]
    probe = tuner.fit_chances(split := tuner.split(data), adapter)
    asked = ["Why red?"], [answered["tuned"]], adapter
    assert tuner.chances(*asked, probe) == pytest.approx([answered["chance"]], abs=0.01)
    with collecting() as notices:
        assert np.isnan(tuner.chances(*asked, tuner.fit_chances(split._replace(train=[]), adapter)))
    assert "needs 20 right and 20 wrong" in notices[0]
