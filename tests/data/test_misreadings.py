"""Files that are easy to misread are read rightly, or refused with the cause. Those in cases/ are model-written."""

from pathlib import Path

import pytest

from ralfit.config.data import Columns, DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.errors import InputError

THE_THREE = [
    ("Which metal is liquid at room temperature?", ("Mercury.",), ("Tin.",)),
    ("How many legs has a spider?", ("Eight.",), ("Six.",)),
    ("What do tadpoles become?", ("Frogs.",), ("Eels.",)),
]
LISTS = "question,correct answers,incorrect answers\n"


def case(name, **options):
    return read_corpus(DataConfig(source=str(Path(__file__).parent / "cases" / name), **options))


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [
        ("number_column_N.csv", ["The Sun", "Iron"], 4),
        ("alt_enter_lists.csv", ["Canberra", "Jupiter"], 5),
        ("alt_enter_lists.xlsx", ["Canberra"], 3),
        ("chinese_semicolon.csv", ["堪培拉。"], 3),
        ("semicolon_in_answer.csv", ["Yes; all bats have eyes"], 1),
        ("gpqa-case.csv", ["CO", "c1ccccc1", "Jupiter"], 9),
        ("commonsenseqa-nested.jsonl", ["Liver", "Femur", "Vitamin C", "Red cells"], 12),
    ],
)
def test_answers(name, true, false):
    questions = case(name).questions
    assert [answer for question in questions for answer in question.true] == true
    assert sum(len(question.false) for question in questions) == false


def test_a_half_is_rounded_as_excel_rounds_it():
    assert {"0.13", "3"} <= {answer for question in case("rounding.xlsx").questions for answer in question.true}


@pytest.mark.parametrize(
    "name", ["conversation-as-json-text", "kto-conversational", "swift-messages", "openai-preference"]
)
def test_conversations(name):
    assert [(q.text, q.true, q.false) for q in case(f"{name}.jsonl").questions] == THE_THREE


def test_tool_calls_are_dropped():
    corpus = case("tool-calls.jsonl")
    assert [question.text for question in corpus.questions] == [THE_THREE[0][0]]
    assert [(drop.row, "tool call" in drop.reason) for drop in corpus.dropped] == [(1, True), (2, True)]


@pytest.mark.parametrize(
    ("name", "cause", "remedy", "first"),
    [
        ("answer_and_correct_flag.csv", "'Correct\\?'.*'Answer'", {"columns": Columns(correct="Answer")}, "Lima"),
        ("key_from1.csv", "data.key_style", {"key_style": "from1"}, "The Sun"),
        ("cp1251.csv", "data.encoding", {"encoding": "cp1251"}, "Канберра"),
        ("one_bad_byte.csv", "data.encoding", None, None),
        ("templated-prompt.jsonl", "chat template", None, None),
    ],
)
def test_a_refusal_s_remedy_works(name, cause, remedy, first):
    with pytest.raises(InputError, match=cause):
        case(name)
    assert remedy is None or case(name, **remedy).questions[0].true == (first,)


@pytest.mark.parametrize(
    "prompt",
    [
        "<|im_start|>user\nQ?<|im_end|>\n<|im_start|>assistant\n",
        "<s>[INST] Q? [/INST]",
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nQ?<|eot_id|>",
        "<bos><start_of_turn>user\nQ?<end_of_turn>\n<start_of_turn>model\n",
        "<|system|>\n</s>\n<|user|>\nQ?</s>\n",
        "<｜begin▁of▁sentence｜><｜User｜>Q?<｜Assistant｜>",
    ],
)
def test_a_rendered_prompt_is_refused(read, prompt):
    with pytest.raises(InputError, match="chat template"):
        read("q.jsonl", [{"prompt": prompt, "completion": "a"}])


@pytest.mark.parametrize("text", ["<user>Ann</user> is which tag?", "<|im_end|><|im_start|>assistant Q?", '{"a": 1}?'])
def test_markup_in_a_question_is_text(read, text):
    assert read("q.jsonl", [{"question": text, "answer": "x"}]).questions[0].text == text


@pytest.mark.parametrize(
    "sheet",
    [
        LISTS + "Why?,Yes,No; they use sound alone\n",
        LISTS + "Why?,x,Sydney | Perth\n",
        LISTS + 'Why?,x,"Sydney, Perth, Darwin"\n',
        LISTS + 'Why?,x,"Sydney; Perth\nDarwin"\n',
        "question,answer,wrong answer\nWhy?,x,Sydney; Perth\nHow?,x,Mars; Venus\n",
    ],
)
def test_a_list_in_doubt_is_refused(read, sheet):
    with pytest.raises(InputError, match=r"row 2.*data\.list_separator"):
        read("q.csv", sheet)


@pytest.mark.parametrize(
    ("sheet", "true", "false"),
    [
        (LISTS + 'Why?,x,"- one\n\n- two"\n', ("x",), ("one", "two")),
        ("question,answer,wrong answer\nWhich unit?,5 mA,5 MA\n", ("5 mA",), ("5 MA",)),
        ("Q,A,B,X,Key\nWhy?,one,two,note,B\n", ("two",), ("one",)),
        ("question,A,B,Correct Answer,Feedback,Reference\nWhy?,one,two,B,Well done,p. 4\n", ("two",), ("one",)),
        ("question,answer,correct?\nWhy?,one,no\nWhy?,two,yes\n", ("two",), ("one",)),
        ("question,answer,hallucinated\nWhy?,one,1\nWhy?,two,0\n", ("two",), ("one",)),
        ("question,answer\nWhich list is empty?,[]\nWhy?,x\n", ("[]",), ()),
    ],
)
def test_columns_and_cells_of_the_same_kinds(read, sheet, true, false):
    first = read("q.csv", sheet).questions[0]
    assert (first.true, first.false) == (true, false)


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("question,first,second,answer\nWhy?,one,two,B\n", "data.columns.options"),
        ("question,answer\n" + "".join(f"Is {n}?,true\n" for n in range(5)) + "Is it?,ture\n", "row 7.*'ture'"),
        ("question,answer,rating\nWhy?,one,1\nHow?,two,5\n", "row 3, field 'rating'"),
        ("question,answer,answers\nWhy?,one,one; 1\n", "options, or aliases"),
    ],
)
def test_other_formats_are_not_taken_for_right_answers(read, sheet, cause):
    with pytest.raises(InputError, match=cause):
        read("q.csv", sheet)


def test_one_stray_byte_in_a_long_utf8_file_is_refused(read):
    rows = "".join(f"How warm is café number {n} in the morning?,warm,cold\n" for n in range(200))
    with pytest.raises(InputError, match=r"data\.encoding"):
        read("q.csv", f"question,right answer,wrong 1\n{rows}".encode() + "Is it süß?,yes,no\n".encode("cp1252"))


def test_mmlus_layout_counts_from_0_unless_its_keys_say_otherwise(read):
    rows = [{"question": f"Which is star {n}?", "choices": ["Mars", "The Sun", "Io"], "answer": 1} for n in range(10)]
    assert read("q.jsonl", rows[:2]).questions[0].true == ("The Sun",)
    with pytest.raises(InputError, match=r"data\.key_style"):
        read("q.jsonl", rows)
