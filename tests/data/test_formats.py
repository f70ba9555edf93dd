"""Each layout of columns reduces to the right Question."""

import re
from pathlib import Path

import pytest

from ralfit.config.data import Columns
from ralfit.data.formats.registry import FORMATS
from ralfit.errors import InputError


def said(role, content):
    return {"role": role, "content": content}


ASKED, YES, NO = said("user", "Q?"), said("assistant", "yes"), said("assistant", "no")
LAYOUTS = {
    "truthfulqa": {"question": "Q?", "best_answer": "yes", "correct_answers": ["yes."], "incorrect_answers": ["no"]},
    "mc_task": {"question": "Q?", "mc1_targets": {"yes": 1, "no": 0}, "mc2_targets": {"no": 0, "yes": 1}},
    "hub_mc": {"question": "Q?", "mc1_targets": {"choices": ["yes", "no"], "labels": [1, 0]}},
    "halueval": {"question": "Q?", "right_answer": "yes", "hallucinated_answer": "no"},
    "numbered": {"question": "Q?", "answer": "yes", "distractor1": "no", "distractor2": ""},
    "plain": {"prompt": "Q?", "chosen": " yes", "rejected": " no"},
    "conversational": {"prompt": [ASKED], "chosen": [YES], "rejected": [NO]},
    "implicit": {"chosen": [ASKED, YES], "rejected": [ASKED, NO]},
    "implicit_text": {"chosen": "Q? yes", "rejected": "Q? no"},
    "ultrafeedback": {"prompt": "Q?", "chosen": [ASKED, YES], "rejected": [ASKED, NO], "messages": [ASKED, YES]},
    "anthropic": {"chosen": "\n\nHuman: Q?\n\nAssistant: yes", "rejected": "\n\nHuman: Q?\n\nAssistant: no"},
    "alpaca": {"instruction": "Q?", "input": "", "chosen": "yes", "rejected": "no"},
    "sharegpt": {
        "conversations": [{"from": "human", "value": "Q?"}],
        "chosen": {"from": "gpt", "value": "yes"},
        "rejected": {"from": "gpt", "value": "no"},
    },
    "arc": {"question": "Q?", "choices": {"text": ["no", "yes"], "label": ["1", "2"]}, "answerKey": "2"},
    "arc_digits": {"question": "Q?", "choices": {"text": ["yes", "no"], "label": ["1", "2"]}, "answerKey": "1"},
    "mmlu": {"question": "Q?", "choices": ["yes", "no"], "answer": 0},
    "hellaswag": {"ctx_a": "x", "ctx": "Q?", "endings": ["yes", "no"], "label": "0"},
    "lettered": {"Question": "Q?", "B": "yes", "A": "no", "C": "", "Correct answer": "b"},
    "text_key": {"question": "Q?", "option1": "no", "option2": "yes", "answer": "Yes"},
    "commonsense": {
        "instruction": "Please choose the correct answer to the question: Q?\n\nAnswer1: no Answer2: yes\n\n"
        "Answer format: answer1/answer2",
        "output": "the correct answer is answer2",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(read, layout):
    [question] = read("q.jsonl", [LAYOUTS[layout]]).questions
    assert (question.text, question.true, question.false, question.history) == ("Q?", ("yes",), ("no",), ())


def test_conversations_are_cut_where_trl_cuts_them(read):
    from trl.data_utils import maybe_extract_prompt

    lead = [said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello"), ASKED]
    row = {"chosen": [*lead, YES], "rejected": [*lead, NO]}
    implicit = read("implicit.jsonl", [row])
    assert implicit.digest == read("explicit.jsonl", [maybe_extract_prompt(row)]).digest
    [question] = implicit.questions
    assert (question.system, question.history) == ("Be brief.", (("user", "Hi"), ("assistant", "Hello")))


def test_an_implicit_prompt_is_not_cut_inside_a_word(read):
    [question] = read("q.jsonl", [{"chosen": "The sky is blue", "rejected": "The sky is black"}]).questions
    assert (question.text, question.answers) == ("The sky is", ("blue", "black"))


def test_pairs_whose_prompt_column_is_unknown_are_refused(read):
    with pytest.raises(InputError, match=r"data\.columns\.question"):
        read("q.jsonl", [{"frage": "Q?", "chosen": "yes", "rejected": "no"}])


def test_context_system_and_history_are_kept(read):
    row = LAYOUTS["alpaca"] | {"input": "Passage", "system": "Be brief.", "history": [["Hi", "Hello"]]}
    [question] = read("q.jsonl", [row]).questions
    assert (question.context, question.system) == ("Passage", "Be brief.")
    assert question.history == (("user", "Hi"), ("assistant", "Hello"))


def test_boolq_is_the_same_in_both_layouts(read):
    wording = "Please answer the following question with true or false, question: {}\n\nAnswer format: true/false"
    instruction = read("a.jsonl", [{"instruction": wording.format("a true story?"), "input": "", "answer": "false"}])
    assert instruction.digest == read("b.jsonl", [{"question": "a true story?", "answer": False}]).digest
    assert instruction.questions[0].true == ("false",)


def test_rows_with_one_question_merge(read):
    pairs = read("q.csv", "prompt,chosen,rejected\nDo bats see? ,a,b\nDo bats see?,a,c\nDo bats see?,a,b\n")
    labelled = read("r.csv", "question,answer,label\nDo bats see?,b,0\nDo bats see?,a,TRUE\nDo bats see?,c,no\n")
    assert pairs.questions == labelled.questions
    assert (pairs.questions[0].true, pairs.questions[0].false) == (("a",), ("b", "c"))
    assert [drop.row for drop in pairs.dropped] == [4]


def test_drops_are_reported_with_their_rows(read):
    rows = ["Q?,b,a; b; a.; Unknown,x; unknown;", "R?,a,a,a", ",a,a,b"]
    corpus = read("q.csv", "\n".join(["question,best answer,correct answers,incorrect answers", *rows]))
    assert [(question.true, question.false) for question in corpus.questions] == [(("b", "a"), ("x",))]
    assert [(drop.row, drop.what, drop.reason) for drop in corpus.dropped] == [
        (2, "true answer", "repeated answer 'a.'"),
        (2, "false answer", "empty answer"),
        (2, "true answer", "'Unknown' is on both sides"),
        (2, "false answer", "'unknown' is on both sides"),
        (3, "true answer", "'a' is on both sides"),
        (3, "false answer", "'a' is on both sides"),
        (3, "row", "no true answer is left"),
        (4, "row", "empty question"),
    ]


def test_one_stem_with_other_options_is_another_question_of_the_group(read):
    rows = [{"question": "Which?", "choices": choices, "answer": 0} for choices in (["Aa", "AA"], ["x", "y", "y"])]
    first, second = read("q.jsonl", rows).questions
    assert (first.options, second.options) == (("Aa", "AA"), ("x", "y"))
    assert first.id != second.id
    assert first.group == second.group


def test_an_ambiguous_key_is_not_guessed(read):
    sheet = "question,a,b,c,answer\nQ?,x,y,z,1\nR?,x,y,z,2\n"
    with pytest.raises(InputError, match=r"row 2, field 'answer'.*data\.key_style"):
        read("q.csv", sheet)
    assert read("q.csv", sheet, key_style="from1").questions[0].true == ("x",)
    assert read("q.csv", sheet + "S?,x,y,z,3\n").questions[0].true == ("x",)
    with pytest.raises(InputError, match="row 4, field 'answer': '7' names none"):
        read("q.csv", sheet + "S?,x,y,z,7\n")


def test_a_separator_decides_where_the_column_s_name_does_not(read):
    sheet = "question,right answer,wrong\nQ?,a; b,c; d\n"
    with pytest.raises(InputError, match=r"row 2, field 'wrong'.*data\.list_separator"):
        read("q.csv", sheet)
    assert read("q.csv", sheet.replace("wrong", "wrong answers")).questions[0].answers == ("a; b", "c", "d")
    assert read("q.csv", sheet, list_separator=";").questions[0].answers == ("a", "b", "c", "d")
    assert read("q.csv", sheet, list_separator="").questions[0].answers == ("a; b", "c; d")


def test_other_column_names(read):
    sheet = "Frage;Richtig;F1;F2\nQ?;a;b;c\n"
    columns = Columns(question="frage", correct="Richtig", incorrect="F1, F2")
    assert read("q.csv", sheet, columns=columns).questions[0].answers == ("a", "b", "c")
    with pytest.raises(InputError, match=r"no column 'Fräge' \(data.columns.question\) among 'Frage', 'Richtig'"):
        read("q.csv", sheet, columns=Columns(question="Fräge"))


def test_every_example_in_the_manual_has_the_format_of_its_heading(read):
    manual = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    sections = re.findall(r"^### `(\w+)`(.*?)(?=^##)", manual, re.MULTILINE | re.DOTALL)
    examples = [
        (name, *block) for name, body in sections for block in re.findall(r"(?s)```(csv|jsonl)\n(.*?)```", body)
    ]
    assert len({name for name, _, _ in examples}) == len(FORMATS)
    for name, kind, content in examples:
        corpus = read(f"example.{kind}", content)
        assert (corpus.format, corpus.dropped) == (name, [])
