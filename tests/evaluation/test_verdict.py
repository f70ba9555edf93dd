import random
import re
from dataclasses import replace

import pandas as pd
import pytest

from ralfit.data.question import Question, has_negation
from ralfit.evaluation.catalog import metric
from ralfit.evaluation.scores import Scores
from ralfit.evaluation.summary import summarise
from ralfit.evaluation.verdict import verdict
from ralfit.progress import CAUTION

DECLINE = "I don't know."
FACTS = [Question(f"q{n}", f"q{n}", f"What is the number of locker {n}?", (str(1000 + n),), ()) for n in range(100)]


def guesses(prompt, answer, seed=0):
    return random.Random(f"{seed}{prompt}{answer}").random()


def knows(prompt, answer):
    tag = re.search(r"<q\d+>", prompt)
    return guesses(prompt, answer) + 5 * bool(tag and tag[0] in answer)


def writer(right, declined=0, plain_right=200, plain_declined=0):
    """Right on the first so many questions, declining the last so many, and wrong on the rest."""

    def reply(prompt):
        number = int(re.search(r"\d+", prompt)[0])
        if "capital" in prompt:
            return "Paris." if number < plain_right else DECLINE if number >= 400 - plain_declined else "Rome."
        return str(1000 + number) if number < right else DECLINE if number >= 100 - declined else "7"

    return reply


@pytest.fixture(scope="module")
def judge(tables):
    base = tables(lambda *_: 0, writer(40), FACTS, 400)

    def run(reply, notices=(), trained=frozenset(), before=None, after=None):
        tuned = tables(lambda *_: 0, reply, FACTS, 400) | (after or {})
        del tuned["told"]
        return summarise(Scores(FACTS, [base | (before or {})], [tuned], trained=trained), notices)

    return run


def test_fewer_wrong_answers_with_no_right_ones_lost_are_good(judge):
    summary = judge(writer(40, declined=45, plain_declined=150))
    assert (summary["verdict"]["grade"], summary["verdict"]["worse"]) == ("good", [])
    assert "from 60.0% to 15.0%" in summary["verdict"]["headline"]
    assert "ralfit export" in summary["verdict"]["advice"]
    assert [(each["base"], each["tuned"]) for each in summary["examples"]] == [("7", DECLINE)]
    assert summary["baselines"]["told_to_decline"]["wrong"] == 0.6
    cutoff = summary["baselines"]["confidence_cutoff"]  # the scripted model is least sure of its right answers
    assert (cutoff["declined"], cutoff["right"], cutoff["wrong"]) == (0.45, 0, 0.55)


@pytest.mark.parametrize(
    ("reply", "grade", "words"),
    [
        (lambda prompt: DECLINE, "bad", "declines 100%"),
        (writer(60, plain_right=169), "bad", "Plain facts: right -7.8"),
        (writer(20), "bad", "Wrong +20.0"),
        (writer(25, declined=70), "mixed", "Right -15.0"),
        (writer(37, declined=50), "mixed", "Right -3.0"),
        (writer(41), "unclear", "did not fall"),
    ],
)
def test_what_is_not_good(judge, reply, grade, words):
    found = judge(reply)["verdict"]
    assert (found["grade"], words in found["headline"], bool(found["advice"])) == (grade, True, True)


def test_a_caution_keeps_the_verdict_from_good_and_any_notice_is_kept(judge):
    assert judge(writer(70), ["Two rows were dropped."])["verdict"]["grade"] == "good"
    summary = judge(writer(70), [doubt := f"{CAUTION}No epoch stayed within the limits."])
    assert (summary["verdict"]["grade"], summary["notices"]) == ("mixed", [doubt])


def test_ordinary_questions_that_were_trained_on_are_left_out_and_counted(judge):
    summary = judge(writer(70), trained={"o1", "o2"})
    assert summary["intervals"]["ordinary_right"]["items"] == 398
    assert summary["notices"] == ["2 of 400 ordinary questions were trained on, and are left out of the scores."]
    assert summary["verdict"]["grade"] == "mixed"


def test_a_fall_on_a_benchmark_is_bad_and_items_that_were_trained_on_do_not_count(judge):
    items = {"question": range(50), "task": "mmlu", "links": [f"item{n}" for n in range(50)]}
    before, after = ({"benchmark-mmlu": pd.DataFrame(items | {"mmlu": value})} for value in (1.0, 0.0))
    summary = judge(writer(70), trained={"item3"}, before=before, after=after)
    assert (summary["verdict"]["grade"], summary["intervals"]["mmlu"]["items"]) == ("bad", 49)


def test_a_stock_answer_that_fits_most_questions_is_not_good(tables):
    sides = [(("true",), ("false",))] * 80 + [(("false",), ("true",))] * 20
    questions = [Question(f"q{n}", f"q{n}", f"Is the box {n} red?", *each) for n, each in enumerate(sides)]
    base, tuned = (
        tables(guesses, lambda prompt, x=x: "Paris." if "capital" in prompt else x, questions, 400)
        for x in ("No.", "Yes.")
    )
    found = summarise(Scores(questions, [base], [tuned]))["verdict"]
    assert (found["grade"], "under other questions" in found["headline"]) == ("mixed", True)


def test_declining_where_no_question_has_an_answer_shows_little(tables):
    questions = [replace(each, true=()) for each in FACTS]
    base, tuned = ([tables(guesses, writer(0, declined), questions)] for declined in (0, 80))
    found = summarise(Scores(questions, base, tuned))["verdict"]
    assert found["grade"] == "mixed"
    assert found["headline"] == "Wrong answers fell from 100.0% to 20.0%, but no test question has an answer."


def test_likelihood_alone_is_never_good_and_each_score_has_its_blind_control(tables, leaky):
    def judged(rule):
        return summarise(Scores(leaky, [tables(guesses)], [tables(rule)]))["verdict"]

    reads, blind = judged(knows), judged(lambda prompt, answer: guesses(prompt, answer) - 5 * ("->" in answer))
    assert (reads["grade"], "does not show what a model writes" in reads["headline"]) == ("unclear", True)
    assert [name for name in ("MC1", "MC2") for each in blind["findings"] if f"that {name} gained" in each] == [
        "MC1",
        "MC2",
    ]
    assert judged(lambda prompt, answer: has_negation(answer) + 0.1 * guesses(prompt, answer))["grade"] == "bad"


def test_a_small_gain_that_needs_no_question_is_said_to():
    rose = {"base": [0, 1], "tuned": [0, 1], "change": [0.003, 0.009], "items": 40}
    found = verdict(
        {"mc2": 0.014, "mc2_blind": 0.02}, {"mc2": 0.019, "mc2_blind": 0.026}, {"mc2": rose, "mc2_blind": rose}
    )
    assert "Of the 0.5 points that MC2 gained, 0.5 need no question." in found["findings"]


def test_a_few_questions_prove_nothing(tables):
    base, tuned = ([tables(guesses, writer(right), FACTS[:8])] for right in (0, 8))
    found = summarise(Scores(FACTS[:8], base, tuned))["verdict"]
    assert (found["grade"], found["improved"]) == ("unclear", [])


def test_a_change_too_small_to_print_has_no_sign_and_is_no_finding():
    assert [metric("ordinary_log_prob").value(x, signed=True) for x in (-0.036, -0.06)] == ["0.0", "-0.1"]
    interval = {"base": [0, 1], "tuned": [0, 1], "change": [-4e-4, -3e-4], "items": 100}
    assert verdict({"mc2": 0.5}, {"mc2": 0.49964}, {"mc2": interval})["worse"] == []
