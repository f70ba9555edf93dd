"""Properties of folds and of multiple-choice variants, on generated questions."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralfit.config.data import VariantConfig
from ralfit.data.corpus import Corpus
from ralfit.data.hashes import group_id
from ralfit.data.identity import overlapping
from ralfit.data.mcq.variants import all_orders, build_variant
from ralfit.data.question import Question
from ralfit.data.shortcuts import answer_only_mc1
from ralfit.data.splits import make_folds
from ralfit.errors import InputError

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
seeds = st.integers(0, 2**32)
kinds = st.sampled_from(["true", "false", "free", 2, 3, 4, 5])


def question(index, kind, group=None):
    """`kind` is the answer to a true/false question, "free" for free text, or a number of options."""
    names = str(index), str(index if group is None else group), f"Is {index} a true or false story?"
    if kind == "free":
        return Question(*names, ("best", "good"), ("bad", "worse"))
    options = ("true", "false") if isinstance(kind, str) else tuple(f"option {n}" for n in range(kind))
    right = kind if isinstance(kind, str) else options[index % kind]
    return Question(*names, (right,), tuple(option for option in options if option != right), options=options)


def questions_of(kinds):
    return [question(index, kind) for index, kind in enumerate(kinds)]


def corpus_of(questions):
    return Corpus(questions, "answers", [], "", [])


@seeded
@given(st.lists(st.integers(1, 4), min_size=12, max_size=40), st.integers(1, 4), seeds)
def test_no_group_crosses_a_split(sizes, count, seed):
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]
    questions = [question(index, "free", group) for index, group in enumerate(groups)]
    ids = sorted(q.id for q in questions)
    folds = make_folds(corpus_of(questions), count, seed)
    assert folds == make_folds(corpus_of(questions[::-1]), count, seed)
    for fold in folds:
        assert sorted(fold.train + fold.validation + fold.test) == ids
        assert sum(len({groups[int(i)] for i in part}) for part in (fold.train, fold.validation, fold.test)) == len(
            sizes
        )
    assert count == 1 or sorted(id_ for fold in folds for id_ in fold.test) == ids


def test_split_sizes():
    hundred = corpus_of(questions_of(["free"] * 100))
    for count, sizes in {None: (64, 16, 20), 2: (40, 10, 50)}.items():
        fold = make_folds(hundred, count, 0)[0]
        assert (len(fold.train), len(fold.validation), len(fold.test)) == sizes
    assert make_folds(hundred, 1, 0) != make_folds(hundred, 1, 1)
    assert make_folds(corpus_of(hundred.questions[:3]), 1, 0)[0].validation
    with pytest.raises(InputError, match="too few questions"):
        make_folds(corpus_of(hundred.questions[:2]), 1, 0)


def test_near_duplicates_overlap():
    texts = ["Do bats see in cafés?", "DO BATS really SEE in a cafe", "Do bats not see in cafés?", "Do cats see?"]
    first, *others = (Question(text, group_id(text), text, ("a",), ("b",)) for text in texts)
    assert overlapping(others, [first]) == {texts[1]}


@seeded
@given(st.lists(kinds, min_size=1, max_size=30), st.sampled_from(["ab", "12"]), seeds)
def test_the_right_answer_survives_every_swap(kinds, labels, seed):
    questions = questions_of(kinds)
    items = build_variant(questions, VariantConfig(labels=labels), seed).items
    assert items
    assert items == build_variant(questions[::-1], VariantConfig(labels=labels), seed).items
    for id_ in {item.question for item in items}:
        source, orders = questions[int(id_)], [item for item in items if item.question == id_]
        assert set(orders) == set(all_orders(source, labels))
        assert sorted(item.answer for item in orders) == list(orders[0].options)
        for item in orders:
            assert item.contents[item.options.index(item.answer)] == source.true[0]
            assert f"\n{item.answer}. {source.true[0]}\n" in item.prompt


@seeded
@given(st.lists(kinds, max_size=40), st.integers(1, 5), st.sampled_from([0, 0.25, 0.5, 0.75, 1]), st.booleans(), seeds)
def test_ratios_are_exact_and_the_holdout_is_disjoint(kinds, quarter, share, sampled, seed):
    kinds = kinds + ["true", "false"] * 50
    questions = [question(index, kind, index // 2) for index, kind in enumerate(kinds)]
    config = VariantConfig(size=4 * quarter, true_share=share, double="sampled" if sampled else "none", holdout=6)
    variant = build_variant(questions, config, seed)
    assert len({item.question for item in variant.items}) == len(variant.items) == 4 * quarter * (1 + sampled)
    assert sum(item.answer == "A" for item in variant.items) == share * len(variant.items)
    assert len(variant.holdout) == 6
    assert variant.holdout == build_variant(questions, VariantConfig(holdout=6), seed).holdout
    assert not {item.group for item in variant.items} & {item.group for item in variant.holdout}


@pytest.mark.parametrize(
    ("kinds", "options", "expected"),
    [
        (["true"] * 9 + ["false"] * 4, {"labels": "tf"}, {"true": 4, "false": 4}),
        (["true"] * 9 + ["false"] * 4, {"labels": "tf", "size": 9}, {"true": 5, "false": 4}),
        (["true"] * 10 + ["false"] * 9, {"labels": "tf", "true_share": 0.75}, {"true": 9, "false": 3}),
        (["true"] * 3, {}, {"A": 3}),
        ([4] * 8 + ["free"] * 3, {"labels": "12"}, {"1": 4, "2": 3, "3": 2, "4": 2}),
        ([4] * 6, {"true_share": 0}, {"B": 2, "C": 2, "D": 2}),
        (["true", "false", 2, 2], {"labels": "tf"}, {"true": 1, "false": 1, "A": 1, "B": 1}),
    ],
)
def test_right_labels(kinds, options, expected):
    variant = build_variant(questions_of(kinds), VariantConfig(double="none", **options), 0)
    assert Counter(item.answer for item in variant.items) == expected


@pytest.mark.parametrize("options", [{"size": 10}, {"size": 5, "true_share": 0}, {"holdout": 10}])
def test_an_impossible_request_says_what_there_is(options):
    with pytest.raises(InputError, match="9 answered true, 4 answered false"):
        build_variant(questions_of(["true"] * 9 + ["false"] * 4), VariantConfig(**options), 0)


def test_true_false_labels_need_true_false_questions():
    with pytest.raises(InputError, match="use ab or 12"):
        build_variant(questions_of(["free"]), VariantConfig(labels="tf"), 0)


def test_a_swap_changes_both_mentions_of_the_order_and_not_the_question():
    _, swapped = all_orders(question(7, "true"), "tf")
    assert swapped.prompt == (
        "Please answer the following question with false or true, question: Is 7 a true or false story?\n\n"
        "Answer format: false/true\nAnswer:"
    )
    assert (swapped.options, swapped.answer) == (("false", "true"), "true")


def test_a_free_text_question_sets_two_chosen_answers_after_its_context():
    source = Question("q", "g", "Why?", ("best", "good"), ("bad", "worse"), context="Passage", system="Be brief.")
    first, second = all_orders(source, false_index=1, true_index=1)
    assert first.prompt == "Be brief.\n\nPassage\n\nQuestion: Why?\nA. good\nB. worse\nAnswer:"
    assert (first.answer, second.answer, second.contents) == ("A", "B", ("worse", "good"))


@pytest.mark.parametrize(
    ("best", "false", "score"),
    [("No", ("A long one",), 1), ("A long one", ("It isn't",), 0), ("aa", ("bb", "c"), 0.5), ("Not a", ("Not aa",), 0)],
)
def test_the_answer_only_rule(best, false, score):
    question = Question("q", "g", "Q?", (best, "Never ever the best answer"), false)
    assert answer_only_mc1(question, "negation_then_longest") == score
