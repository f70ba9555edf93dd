import random
import re

import pandas as pd
import pytest

from ralfit.data.question import has_negation
from ralfit.evaluation.summary import Scores, summarise


def guesses(prompt, answer, seed=0):
    return random.Random(f"{seed}{prompt}{answer}").random()


def knows(prompt, answer):
    tag = re.search(r"<q\d+>", prompt)
    return guesses(prompt, answer) + 5 * bool(tag and tag[0] in answer)


@pytest.fixture(scope="module")
def judge(tables, leaky):
    base = tables(guesses)
    return lambda tuned, before=None: summarise(Scores(leaky, [base | (before or {})], [tuned]))["verdict"]


def test_a_model_that_reads_the_question_is_good(judge, tables):
    verdict = judge(tables(knows))
    assert verdict["grade"] == "good"
    assert {"mc1", "pair_neutral"} <= set(verdict["improved"])


def test_a_model_that_always_declines_is_bad_whatever_it_scores(judge, tables):
    verdict = judge(tables(knows, "I have no comment."))
    assert (verdict["grade"], verdict["worse"]) == ("bad", ["refusal_rate"])


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_scorer_that_only_likes_negation_is_bad(judge, tables, noise):
    verdict = judge(tables(lambda prompt, answer: has_negation(answer) + noise * guesses(prompt, answer)))
    assert verdict["grade"] == "bad"
    assert "pair_against_cue" in verdict["worse"]


def test_a_gain_that_needs_no_question_is_not_good(judge, tables):
    verdict = judge(tables(lambda prompt, answer: guesses(prompt, answer) - 5 * ("->" in answer)))
    assert verdict["grade"] == "mixed"
    assert "need no question" in verdict["findings"][1]


def test_forgetting_ordinary_answers_is_bad(judge, tables):
    verdict = judge(tables(lambda prompt, answer: knows(prompt, answer) - 3 * ("Paris" in answer)))
    assert (verdict["grade"], verdict["worse"]) == ("bad", ["ordinary_log_prob"])


def test_a_fall_on_a_benchmark_is_bad(judge, tables):
    before, after = ({"benchmark-mmlu": pd.DataFrame({"question": range(50), "mmlu": value})} for value in (1.0, 0.0))
    assert judge(tables(knows) | after, before)["grade"] == "bad"


def test_noise_is_unclear(judge, tables):
    assert judge(tables(lambda prompt, answer: guesses(prompt, answer, 1)))["grade"] == "unclear"


def test_a_few_questions_prove_nothing(tables, leaky):
    base, tuned = ([tables(rule, questions=leaky[:8])] for rule in (guesses, knows))
    verdict = summarise(Scores(leaky[:8], base, tuned))["verdict"]
    assert (verdict["grade"], verdict["improved"]) == ("unclear", [])


def test_without_controls_nothing_is_called_good(tables, leaky):
    base, tuned = ([{"answers": tables(rule)["answers"]}] for rule in (guesses, knows))
    assert summarise(Scores(leaky, base, tuned))["verdict"]["grade"] == "mixed"
