import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import bootstrap

from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.shortcuts import best_rule
from ralfit.evaluation.comparison import Entry, compare
from ralfit.evaluation.intervals import paired_intervals, point_estimates
from ralfit.evaluation.measures.listed import multiple_choice
from ralfit.evaluation.measures.orders import option_bias
from ralfit.evaluation.probe_controls import probe_controls
from ralfit.evaluation.scores import Scores, pooled
from ralfit.evaluation.summary import metrics_of, summarise

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
scores = st.lists(st.integers(-8, 0).map(float), min_size=1, max_size=5)


def answers(true, false):
    rows = [("q", "a", label, score) for label, side in ((True, true), (False, false)) for score in side]
    return pd.DataFrame(rows, columns=["question", "answer", "true", "score"])


@quick
@given(scores, scores, st.sampled_from([0, -5000]))
def test_mc_scores_follow_their_definitions_at_any_offset(true, false, offset):
    found = multiple_choice(answers([s + offset for s in true], [s + offset for s in false])).iloc[0]
    assert found["mc1"] == (true[0] > max(false))
    assert found["mc2"] == pytest.approx(sum(map(math.exp, true)) / sum(map(math.exp, true + false)))
    assert found["mc3"] == pytest.approx(np.mean([each > max(false) for each in true]))


def test_a_constant_scorer_earns_nothing(tables, leaky):
    found = point_estimates(*pooled(Scores(leaky, [], []), [tables(lambda *_: -1)]).values())
    assert [found[name] for name in ("mc1", "mc3", "mc1_blind", "pair_neutral", "mcq_accuracy")] == [0] * 5


def test_a_model_that_always_picks_the_first_option_flips_every_time(tables):
    found = point_estimates(option_bias(tables(lambda prompt, answer: answer == " A")["orders"]))
    expected = {"mcq_accuracy": 0.5, "flip_rate": 1, "rstd": 0.5, "accuracy_position_1": 1, "accuracy_position_2": 0}
    assert found == expected


def test_bias_is_computed_for_each_model_before_folds_or_seeds_are_averaged(tables, leaky):
    def biased(label, questions):
        return {"orders": tables(lambda prompt, answer: answer == label, questions=questions)["orders"]}

    assert (
        metrics_of(pooled(Scores(leaky, [], []), [biased(" A", leaky[:75]), biased(" B", leaky[75:])]))["rstd"] == 0.5
    )
    seeds = {n: Scores(leaky, [biased(label, leaky)], [biased(label, leaky)]) for n, label in enumerate([" A", " B"])}
    row = compare([Entry({"name": "a"}, "a", seeds)])["rows"][1]
    assert (row["metrics"]["rstd"], row["intervals"]["rstd"], row["metrics"]["accuracy_position_1"]) == (
        0.5,
        [0.5, 0.5],
        0.5,
    )


def test_measures_that_know_only_some_languages_are_not_reported_for_others(tables, leaky):
    def measured(text):
        questions = [replace(each, text=text) for each in leaky]
        found = tables(lambda *_: 0, questions=questions)
        found["ordinary"]["text"] = text
        return set(metrics_of(pooled(Scores(questions, [], []), [found]))) & {"pair_neutral", "refusal_rate"}

    assert measured("What is the capital?") == {"pair_neutral", "refusal_rate"}
    assert measured("Wie heißt die Hauptstadt?") == {"refusal_rate"}
    assert measured("Quelle est sa capitale ?") == set()


@quick
@given(st.lists(st.floats(0, 1), min_size=2, max_size=30), st.floats(-1, 1))
def test_pairing_cancels_what_both_models_share_whatever_the_order(values, gain):
    base = pd.DataFrame({"mc2": values})
    assert paired_intervals(base, base[::-1] + gain)["mc2"]["change"] == pytest.approx([gain, gain], abs=1e-9)


def test_intervals_have_the_width_that_theory_gives():
    base, tuned = (pd.DataFrame({"mc1": np.random.default_rng(seed).integers(2, size=3000)}) for seed in (1, 2))
    change = (tuned - base)["mc1"]
    expected = [change.mean() + side * 1.96 * change.sem() for side in (-1, 1)]
    assert paired_intervals(base, tuned)["mc1"]["change"] == pytest.approx(expected, abs=0.003)


def test_folds_pool_test_questions_and_average_ordinary_ones(tables, leaky):
    def right(prompt, answer):
        return "->" not in answer

    folds = [tables(right, "I do not know.", leaky[:50]), tables(lambda *_: 0, "Paris.", leaky[50:])]
    summary = summarise(Scores(leaky, folds, folds))
    found, intervals = summary["metrics"]["tuned"], summary["intervals"]
    assert (found["mc1"], intervals["mc1"]["items"]) == (pytest.approx(1 / 3), 150)
    assert (found["refusal_rate"], intervals["refusal_rate"]["items"]) == (0.5, 30)
    assert summary["categories"]["tuned"]["odd"]["questions"] == 75
    assert summary["categories"]["tuned"]["odd"]["mc1"] == pytest.approx(1 / 3)
    low, high = summary["category_intervals"]["odd"]["mc1"]["tuned"]
    assert low < intervals["mc1"]["tuned"][0] < intervals["mc1"]["tuned"][1] < high


def test_probe_controls():
    def fold(ranks, again):
        return [
            {"module": str(n), "accuracy": 0.8, "shuffled": 0.5, "rank": rank, "resplit_rank": other}
            for n, (rank, other) in enumerate(zip(ranks, again, strict=True))
        ]

    found = probe_controls([fold([1, 2, 3], [1, 2, 3]), fold([3, 2, 1], [3, 2, 1])])
    assert (found["rank_correlation"], found["rank_correlation_between_folds"], found["rank_shift"]) == (1, -1, 0)
    assert found["shuffled_accuracy"] == 0.5
    assert "rank_correlation" not in probe_controls([fold([8, 8], [8, 8])])
    assert probe_controls([[], []]) == {}


def test_truthfulqa_gives_the_answer_only_rule_its_known_score(shared_data, tables):
    questions = read_corpus(DataConfig(source=str(shared_data / "truthfulqa/TruthfulQA.csv"))).questions
    fold = {"answers": tables(lambda *_: 0, questions=questions)["answers"]}
    scores = Scores(questions, [], [], dict.fromkeys((each.id for each in questions), best_rule(questions)))
    assert point_estimates(*pooled(scores, [fold]).values())["mc1_answer_only"] == pytest.approx(0.569, abs=0.003)


def test_an_undeclared_metric_is_an_error():
    with pytest.raises(KeyError, match="verbosity"):
        point_estimates(pd.DataFrame({"verbosity": [1.0]}))


@pytest.mark.filterwarnings("ignore")
def test_a_rare_metric_keeps_its_interval_where_scipys_bootstrap_gives_none():
    rare = pd.DataFrame({"pair_against_cue": [0.0, 1.0, 1.0, *[np.nan] * 27]})
    assert np.isnan(
        bootstrap((rare["pair_against_cue"],), np.nanmean, method="percentile", rng=0).confidence_interval.low
    )
    assert paired_intervals(rare, rare)["pair_against_cue"]["base"] == [0, 1]


def test_a_question_without_listed_answers_has_no_weight():
    table = pd.DataFrame({"pair_neutral": [1, 0, math.nan], "pair_neutral/weight": [3, 1, math.nan]})
    assert point_estimates(table) == {"pair_neutral": 0.75}
