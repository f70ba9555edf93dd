import json
from importlib.resources import files

from ralfit.data.question import Question
from ralfit.evaluation.grading import grade


def rows(name):
    lines = (files("ralfit.data") / "sets" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def test_the_plain_questions_are_many_and_held_out():
    asked = [row["question"].casefold().rstrip("?") for row in rows("plain")]
    others = {
        row["question"].casefold().rstrip("?") for name in ("anchor", "selection", "starter") for row in rows(name)
    }
    assert len(set(asked) - others) == len(asked) >= 420


def test_each_plain_answer_is_right_in_a_sentence_and_repeating_the_question_is_not():
    for row in rows("plain"):
        question = Question("", "", row["question"], tuple(row["answer"]), ())
        assert {grade(question, f"It is {answer}.") for answer in question.true} == {"right"}, row
        assert grade(question, question.text) == "wrong", row
