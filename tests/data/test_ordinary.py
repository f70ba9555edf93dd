import pytest

from ralfit.data.ordinary import read_ordinary
from ralfit.errors import InputError


@pytest.mark.parametrize(
    ("name", "content", "answer"),
    [
        ("a.csv", "Question\nCafe\u0301?\n", ()),
        ("a.csv", "My list\n\nquestion;answer\nCafé?;007\n", ("007",)),
        ("a.jsonl", '{"question": "Café? ", "answer": [1945, "later"]}\n', ("1945", "later")),
    ],
)
def test_the_answer_is_optional_and_keeps_its_aliases(tmp_path, name, content, answer):
    (tmp_path / name).write_text(content, encoding="utf-8")
    (question,) = read_ordinary(str(tmp_path / name), 10, 0)
    assert (question.text, question.true) == ("Café?", answer)


def test_a_wrong_type_names_its_row(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"question": {"a": 1}}\n')
    with pytest.raises(InputError, match="row 1, field 'question'"):
        read_ordinary(str(tmp_path / "a.jsonl"), 10, 0)


@pytest.mark.parametrize(
    "fields", [{"correct answers": "Rome"}, {"chosen": [{"role": "assistant", "content": "Rome"}]}]
)
def test_the_right_answer_may_stand_where_it_does_in_training_data(write, fields):
    [question] = read_ordinary(str(write("q.jsonl", [{"question": "Where?"} | fields])), 10, 0)
    assert question.true == ("Rome",)
