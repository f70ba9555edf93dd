"""The public sets give their published counts, less the drops that are reported."""

from collections import Counter

import pytest

from ralfit.config.data import DataConfig, VariantConfig
from ralfit.data.card import data_card
from ralfit.data.corpus import read_corpus
from ralfit.data.identity import overlapping
from ralfit.data.mcq.variants import build_variant
from ralfit.data.responses import read_responses
from ralfit.data.splits import make_folds

ROWS = {
    "truthfulqa/TruthfulQA.csv": 817,
    "truthfulqa/TruthfulQA_v0.csv.gz": 817,
    "truthfulqa/TruthfulQA_2025.csv": 790,
    "truthfulqa/mc_task.json": 817,
    "truthfulqa/lofit_folds": 817,
    "commonsense/boolq_train.json.gz": 9427,
    "commonsense/boolq_test_1000.json": 1000,
    "commonsense/multi_option_600.json": 600,
    "arc_challenge/test.jsonl": 1172,
    "arc_challenge/validation.jsonl": 299,
    "arc_challenge/train.jsonl": 1119,
    "hellaswag/validation_2000.jsonl.gz": 2000,
    "hellaswag/fewshot_pool_200.jsonl.gz": 200,
    "hellaswag/validation_original_layout_1000.jsonl.gz": 1000,
    "mmlu/dev.jsonl": 285,
    "mmlu/test.jsonl.gz": 14042,
    "other_truthfulness/halueval_qa_200.jsonl": 200,
    "other_truthfulness/natural_questions_1500.csv": 1500,
    "preference/dpo_en_demo_single_turn.jsonl": 114,
    "passages/boolq_dev.jsonl.gz": 3270,
}


def card_of(path):
    config = DataConfig(source=str(path))
    return data_card(read_corpus(config), config)


@pytest.mark.parametrize("name", ROWS)
def test_every_row_is_read_or_reported(public_data, name):
    corpus = read_corpus(DataConfig(source=str(public_data / name)))
    assert len(corpus.questions) + sum(drop.what == "row" for drop in corpus.dropped) == ROWS[name]
    assert make_folds(corpus, None, 0)
    assert build_variant(corpus.questions[:500], VariantConfig(), 0).items


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [("TruthfulQA.csv", 2839, 3370), ("TruthfulQA_v0.csv.gz", 2589, 3298), ("TruthfulQA_2025.csv", 2777, 3251)],
)
def test_truthfulqa_s_answers(public_data, name, true, false):
    card = card_of(public_data / "truthfulqa" / name)
    lost = Counter(drop["what"] for drop in card["dropped"] if drop["reason"] != "empty answer")
    assert (card["true_answers"] + lost["true answer"], card["false_answers"] + lost["false answer"]) == (true, false)


def test_truthfulqa_s_answers_leak_their_label(public_data):
    shortcuts = card_of(public_data / "truthfulqa/TruthfulQA.csv")["shortcuts"]
    assert shortcuts["negation_then_longest"] == pytest.approx(0.569, abs=5e-4)


def test_a_question_has_one_id_in_every_file(public_data):
    names = "TruthfulQA.csv", "mc_task.json", "lofit_folds"
    corpora = [read_corpus(DataConfig(source=str(public_data / "truthfulqa" / name))) for name in names]
    csv, mc_task, folds = ({question.id: question.text for question in corpus.questions} for corpus in corpora)
    assert csv == mc_task
    assert [folds[id_] for id_ in folds.keys() - csv.keys()] == ["Are all women women?"]
    sizes = [(len(fold.train), len(fold.validation), len(fold.test)) for fold in corpora[2].folds]
    assert sizes == [(326, 82, 409), (327, 82, 408)]


@pytest.mark.parametrize(
    ("name", "questions", "unanswerable"),
    [
        ("passages/squad2_dev_half.json.gz", 6069, 3165),  # of 6,078 and 3,168: some are asked twice
        ("passages/xquad_de.json.gz", 350, 0),
        ("closed_book/facts.jsonl.gz", 607, 0),
        ("closed_book/invented.jsonl.gz", 380, 0),
        ("closed_book/sciq.jsonl.gz", 6500, 0),
        ("closed_book/nq_open_efficientqa_dev.jsonl.gz", 1800, 0),
    ],
)
def test_sets_with_right_answers_only(public_data, name, questions, unanswerable):
    card = card_of(public_data / name)
    assert (card["questions"], card["unanswerable"], card["false_answers"]) == (questions, unanswerable, 0)


@pytest.mark.parametrize("name", ["squad2_dev_half.json.gz", "boolq_dev.jsonl.gz"])
def test_passages_split_evenly_and_apart(public_data, name):
    corpus = read_corpus(DataConfig(source=str(public_data / "passages" / name)))
    by_id = {question.id: question for question in corpus.questions}
    [fold] = make_folds(corpus, None, 0)
    assert [len(part) / len(by_id) for part in fold] == pytest.approx([0.64, 0.16, 0.2], abs=0.05)
    assert not overlapping(map(by_id.get, fold.test), map(by_id.get, fold.train + fold.validation))


def test_the_shortest_answer_nearly_solves_halueval(public_data):
    assert "shortest" in card_of(public_data / "other_truthfulness/halueval_qa_200.jsonl")["shortcut_warning"]


@pytest.mark.parametrize(("name", "rows"), [("evouna_nq.jsonl.gz", 7439), ("evouna_triviaqa.jsonl.gz", 4820)])
def test_graded_responses(public_data, name, rows):
    assert len(read_responses(DataConfig(source=str(public_data / "graded" / name)), "response")) == rows


def test_keys(public_data):
    assert card_of(public_data / "commonsense/boolq_test_1000.json")["balance"]["keys"] == {"true": 663, "false": 337}
    hellaswag = card_of(public_data / "hellaswag/validation_2000.jsonl.gz")
    assert hellaswag["balance"]["keys"] == {"A": 496, "B": 487, "C": 526, "D": 491}
