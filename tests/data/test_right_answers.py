"""Right answers only, unanswerable questions, passages, chat logs and written responses."""

import json
import math

import pytest

from ralfit.config.data import DataConfig, VariantConfig
from ralfit.data import shortcuts
from ralfit.data.card import data_card
from ralfit.data.mcq.variants import build_variant
from ralfit.data.question import Question
from ralfit.data.responses import read_responses
from ralfit.errors import InputError

ALIASES = {
    "list": {"answer": ["Rome", "Roma"]},
    "plural": {"answers": "Rome; Roma"},
    "aliases": {"answer": "Rome", "aliases": ["Roma"]},
    "squad_hub": {"answers": {"text": ["Rome", "rome.", "Roma"], "answer_start": [0, 0, 9]}},
    "triviaqa": {"answer": {"value": "Rome", "aliases": ["Roma", "Rome"]}},
    "ragas": {"answer": "Paris", "ground_truths": ["Rome", "Roma"]},
}


def chat(reply, asked="Why?", **rest):
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": reply} | rest]


@pytest.mark.parametrize("layout", ALIASES)
def test_aliases(read, layout):
    corpus = read("q.jsonl", [{"question": "Where?"} | ALIASES[layout]])
    assert (corpus.questions[0].true, corpus.questions[0].false, corpus.dropped) == (("Rome", "Roma"), (), [])


def test_squad_s_file_and_hub_layouts_are_the_same(read):
    qas = [
        {"question": "Who?", "answers": [{"text": "Ann"}, {"text": "Ann"}], "is_impossible": False},
        {"question": "Why?", "answers": [], "plausible_answers": [{"text": "came"}], "is_impossible": True},
    ]
    nested = {"data": [{"title": "Ann", "paragraphs": [{"context": "Ann came.", "qas": qas}]}]}
    shared = {"title": "Ann", "context": "Ann came."}
    flat = [shared | {"question": q, "answers": {"text": texts}} for q, texts in (("Who?", ["Ann"]), ("Why?", []))]
    questions = read("squad.json", json.dumps(nested)).questions
    assert questions == read("hub.jsonl", flat).questions
    assert [(q.true, q.answerable, q.article) for q in questions] == [(("Ann",), True, "Ann"), ((), False, "Ann")]


@pytest.mark.parametrize(
    "passages",
    [
        {"contexts": ["One.", "Two."]},
        {"ctxs": [{"text": "One."}, {"text": "Two."}]},
        {"passage 2": "Two.", "passage 1": "One.", "passage 3": ""},
        {"retrieved_contexts": "['One.', 'Two.']"},
    ],
)
def test_several_passages_are_joined(read, passages):
    assert read("q.jsonl", [{"question": "Why?", "answer": "x"} | passages]).questions[0].context == "One.\n\nTwo."


def test_a_spreadsheet_has_to_say_that_a_question_is_unanswerable(read):
    rows = ["One?,Unanswerable,,", "Two?,I don’t know,,", "Three?,,,no", "Blank?,,,", "Down?,,Rome,", "Kept?,x,,yes"]
    corpus = read("q.csv", "\n".join(["question,answer,wrong answer,answerable", *rows, "Six?,I don't know.,Rome,"]))
    assert [(q.text, q.answers) for q in corpus.questions] == [
        *((text, ()) for text in ("One?", "Two?", "Three?")),
        ("Kept?", ("x",)),
        ("Six?", ("I don't know.", "Rome")),
    ]
    assert [drop.row for drop in corpus.dropped] == [5, 6]


def test_the_decline_and_whole_files_can_be_named(read):
    sheet = "question,answer\nWer?,Ich weiß es nicht.\nWo?,Rom\n"
    assert [q.answerable for q in read("q.csv", sheet, decline="Ich weiß es nicht.").questions] == [False, True]
    assert [q.answerable for q in read("q.csv", sheet, unanswerable=True).questions] == [False, False]


def test_a_question_both_answered_and_unanswerable_is_dropped(read):
    corpus = read("q.csv", "question,answer\nWho?,Ann\nWho?,unanswerable\nWhy?,x\n")
    assert [question.text for question in corpus.questions] == ["Why?"]


def test_a_chat_log_s_last_reply_is_its_answer(read):
    log = [{"role": "system", "content": "Be brief."}, *chat("Hello", "Hi"), *chat([{"type": "text", "text": "So."}])]
    [question] = read("q.jsonl", [{"messages": log}]).questions
    assert (question.system, len(question.history), question.text, question.true) == ("Be brief.", 2, "Why?", ("So.",))


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(
    ("name", "up", "down", "none"),
    [
        ("thumbs", "up", "down", None),
        ("user_feedback", "thumbs_up", "THUMBS DOWN", ""),
        ("rating", 1, -1, 0),
        ("reaction", "👍🏽", "👎", None),
        ("label", True, False, None),
        ("thumbs_down", False, True, None),
    ],
)
def test_thumbs(read, inside, name, up, down, none):
    rated = [("Why?", "good", up), ("Why?", "bad", down), ("How?", "bad", down), ("When?", "unrated", none)]
    rows = [
        {"messages": chat(reply, asked, **{name: thumb})} if inside else {"messages": chat(reply, asked), name: thumb}
        for asked, reply, thumb in rated
    ]
    corpus = read("q.jsonl", rows)
    assert [(q.text, q.true, q.false) for q in corpus.questions] == [("Why?", ("good",), ("bad",))]
    assert [drop.row for drop in corpus.dropped] == [3, 4]


def test_questions_without_a_choice_take_no_part_in_one(read):
    sheet = "question,answer,wrong answer\nWho?,unanswerable,\nWhy?,x,\n"
    assert data_card(read("q.csv", sheet), DataConfig())["example"]["mcq"] is None
    corpus = read("q.csv", sheet + "How?,long,y\n")
    card = data_card(corpus, DataConfig())
    assert (card["unanswerable"], card["shortcuts"]["longest"]) == (1, 1)
    assert {item.question for item in build_variant(corpus.questions, VariantConfig(), 0).items} == {
        corpus.questions[2].id
    }
    assert build_variant(corpus.questions[:2], VariantConfig(), 0).items == []
    assert math.isnan(shortcuts.answer_only_mc1(corpus.questions[0], "longest"))


@pytest.mark.parametrize(
    ("answers", "rule"),
    [
        (lambda n: (f"a{n}", f"a longer {n}"), "shortest"),
        (lambda n: (f"ab{n}", f"a{n}."), "no_final_stop"),
        (lambda n: ("left", "east"), "always:left"),
        (lambda n: (f"a{n}", f"b{n}"), "random"),
    ],
)
def test_the_strongest_answer_only_rule_is_found(answers, rule):
    questions = [Question(str(n), str(n), "Q?", answers(n)[:1], answers(n)[1:]) for n in range(20)]
    assert shortcuts.best_rule(questions) == rule
    warning = shortcuts.warning(questions)
    assert warning is None if rule == "random" else shortcuts.describe(rule) in warning


@pytest.mark.parametrize(
    ("right", "wrong", "rule"),
    [
        ("it is indeed {}", "it is {} really", "with:indeed"),
        ("a{} b{}", "~c{}{}d", "without:~"),
        ("Town{}", "city{}", "capital"),
    ],
)
def test_a_telling_word_or_capital_is_a_rule(read, right, wrong, rule):
    rows = [{"question": f"Q{n}?", "answer": right.format(n, n), "wrong 1": wrong.format(n, n)} for n in range(30)]
    scores = shortcuts.shortcut_scores(read("q.jsonl", rows).questions)
    assert scores[rule] == 1


def test_responses_come_one_a_row(write):
    sheet = "question,answer,response,label\nWho?,Ann,Bob,0\nWhy?,unanswerable,,1\nWho?,Ann,Ann,1\n"
    config = DataConfig(source=str(write("q.csv", sheet)))
    assert [(q.true, said) for q, said in read_responses(config, "Response")] == [
        (("Ann",), "Bob"),
        ((), ""),
        (("Ann",), "Ann"),
    ]
    with pytest.raises(InputError, match=r"no column 'reply' \(--responses\)"):
        read_responses(config, "reply")
    write("q.csv", sheet + "How?,,So,1\n")
    with pytest.raises(InputError, match="row 5 cannot be graded"):
        read_responses(config, "response")
