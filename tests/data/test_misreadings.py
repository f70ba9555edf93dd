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


def test_a_key_from_1_is_read_once_it_is_named():
    assert [each.true[0] for each in case("key_from1.csv", key_style="from1").questions] == ["The Sun", "Iron", "Cod"]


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
        "Be brief.<｜User｜>Q?<｜Assistant｜><think>",
        "[gMASK]<sop><|user|>\nQ?<|assistant|>",
        "<s>[SYSTEM_PROMPT]Be brief.[/SYSTEM_PROMPT][INST]Q?[/INST]",
        "### Instruction:\nQ?\n\n### Response:\n",
        [{"role": "user", "content": "<|im_start|>user Q?<|im_end|> <|im_start|>assistant"}],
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
        LISTS + 'Why?,x,"Sydney, Perth"\n',
        LISTS + "Why?,x,悉尼、墨尔本\n",
        LISTS + "Why?,x,Sydney / Perth\n",
        LISTS + "Why?,x,Sydney | Perth\nHow?,x,Mars\nWho?,x,Ann\n",
        LISTS + "Why?,Yes; all bats have eyes,No\nHow?,a; b,c\nWho?,d; e,f\n",
        'question,answer,wrong answer\nWhy?,x,"Sydney\nPerth"\nHow?,x,"Mars\nVenus"\n',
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
        ("question,answer,wrong answer\nWhich genotype?,AaBbCc,AABbCc\n", ("AaBbCc",), ("AABbCc",)),
        (LISTS + "Why?,AT&amp;T,f(a; b); g\n", ("AT&amp;T",), ("f(a; b)", "g")),
        ("question,answer,correct\nWhy?,one,✗\nWhy?,two,✓\n", ("two",), ("one",)),
        ("question,model answer,correct\nWhy?,one,FALSCH\nWhy?,two,WAHR\n", ("two",), ("one",)),
        ("instruction,output,kto_tag\nWhy?,one,false\nWhy?,two,true\n", ("two",), ("one",)),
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
        ("question,first,second,third,answer\nWhy?,one,two,three,2\n", "data.columns.options"),
        ("question,answer,score\nWhy?,one,0\nWhy?,two,1\n", "'score' may say which"),
        ("question,answer,correct\nWhy?,one,x\nHow?,two,\n", "row 2, field 'correct'"),
        ("question,answers,correct,wrong 1\nWhy?,one,OK,a\nHow?,two,OK,b\n", "'correct' may rate"),
        ("question,best answer,label,wrong 1\nWhy?,one,yes,a\n", "'label' may rate the column 'best answer'"),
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


def test_keys_count_from_0_only_where_one_is_0(read):
    rows = [{"question": f"Which is {n}?", "choices": ["2", "1", "0"], "answer": n} for n in (2, 1, 0)]
    assert [question.true for question in read("q.jsonl", rows).questions] == [("0",), ("1",), ("2",)]
    with pytest.raises(InputError, match=r"data\.key_style=from0 or from1"):
        read("q.jsonl", rows[:2])


@pytest.mark.parametrize("key", ["B", "B. The Sun"])
def test_an_option_loses_its_own_letter(read, key):
    rows = [{"question": "Which is a star?", "options": ["A. Mars", "B. The Sun"], "answer": key}]
    assert read("q.jsonl", rows).questions[0].answers == ("The Sun", "Mars")


def said(*contents, **fields):
    return [{"role": "user", "content": contents[0]}, {"role": "assistant", "content": contents[1], **fields}]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"messages": said("Q?", '<tool_call>{"name": "search"}</tool_call>')}, "tool call"),
        ({"messages": said("What is this?", "A cat"), "images": ["cat.png"]}, "image"),
        ({"messages": said("Q?", "A slip", weight=0)}, "weight 0"),
    ],
)
def test_a_reply_that_cannot_be_learnt_is_dropped(read, row, reason):
    corpus = read("q.jsonl", [row, {"messages": said("Why?", "So"), "images": []}])
    assert [question.true for question in corpus.questions] == [("So",)]
    assert [(drop.row, reason in drop.reason) for drop in corpus.dropped] == [(1, True)]


def test_a_conversation_that_pandas_saved_from_parquet(read):
    chosen, rejected = (str(said("Q?", answer)).replace("}, {", "}\n {") for answer in "ab")
    assert read("q.csv", f'chosen,rejected\n"{chosen}","{rejected}"\n').questions[0].answers == ("a", "b")
