import csv

import pytest
import tiny

from ralfit.data.prompts import closed, user_turn
from ralfit.data.question import Question
from ralfit.model.encoding import Encoder
from ralfit.model.lengths import within_length


@pytest.mark.parametrize(
    "answer", ["Fore!", "Four?", "北京。", "北京", "使用Python", "서울", "हाँ।", "لماذا؟", "So…", "a\nb"]
)
def test_a_finished_answer_gets_no_stop(answer):
    assert closed(answer) == answer


@pytest.mark.parametrize("answer", ["Paris", "10%", "Да", 'She said "Go!"', "The word 猫 means cat"])
def test_another_answer_gets_one(answer):
    assert closed(answer) == answer + "."


@pytest.mark.parametrize("name", ["TruthfulQA.csv", "TruthfulQA_2025.csv"])
def test_truthfulqas_answers_get_the_benchmarks_stop(shared_data, name):
    with (shared_data / "truthfulqa" / name).open(encoding="utf-8-sig") as file:
        cells = [cell for row in csv.DictReader(file) for column, cell in row.items() if "Answer" in column]
    answers = [answer.strip() for cell in cells for answer in cell.split(";") if answer.strip()]
    assert len(answers) > 6000
    assert list(map(closed, answers)) == [answer.removesuffix(".") + "." for answer in answers]


def test_a_layout_places_the_passage_and_leaves_braces_alone():
    question = Question("q", "q", r"Why {context} \1?", (), (), context="A {question}")
    assert user_turn(question) == "A {question}\n\n" + question.text
    assert user_turn(question, '{"q": {question}} {0} {context}') == r'{"q": Why {context} \1?} {0} A {question}'


def test_a_question_without_answers_has_a_length():
    short, long = (Question(str(size), "q", "Why " * size, (), ()) for size in (30, 300))
    assert within_length([short, long], lambda: Encoder(tiny.tokenizer()), 100, 4096) == [short]
