"""Questions that share a passage, an article or a wording stay together; samples and misses keep to that."""

import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ralfit.config.data import Columns, DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.hashes import group_id
from ralfit.data.identity import overlapping
from ralfit.data.misses import retrieval_misses
from ralfit.data.parquet import read_rows
from ralfit.data.question import Question
from ralfit.data.splits import make_folds
from ralfit.errors import InputError


def passage(number):
    return f"The town of Town{number} was founded by Person{number}x long ago."


def towns(count, per_article=1):
    asked = [("Who founded Town{}?", "Person{}x"), ("When was Town{} founded?", "long ago"), ("Is Town{} old?", "Yes")]
    return [
        {"question": q.format(n), "answer": a.format(n), "context": passage(n), "title": f"Land {n // per_article}"}
        for n in range(count)
        for q, a in asked
    ]


def parts(corpus, folds=None, seed=0):
    by_id = {question.id: question for question in corpus.questions}
    return [[[by_id[id_] for id_ in part] for part in fold] for fold in make_folds(corpus, folds, seed)]


def test_no_test_question_shares_a_passage_with_training():
    corpus = read_corpus(DataConfig(source=str(Path(__file__).parent / "cases" / "shared_passage.csv")))
    [[train, validation, test]] = parts(corpus)
    assert len(test) == 12
    assert not {q.context for q in test} & {q.context for q in train + validation}


@pytest.mark.parametrize("seed", range(8))
def test_no_link_crosses_a_split(read, seed):
    rng = random.Random(seed)
    rows = []
    for _ in range(60):
        asked, shown = rng.randrange(150), rng.sample(range(400), rng.randint(1, 2))
        title = f"Land {rng.randrange(200)}"
        rows.append(
            {"question": f"What is {asked}?", "answer": f"a{asked}", "contexts": [*map(passage, shown)], "title": title}
        )
    corpus = read("q.jsonl", rows)
    assert parts(corpus, 2, seed) == parts(read("reversed.jsonl", rows[::-1]), 2, seed)
    for fold in parts(corpus, 2, seed):
        seen = [{link for q in part for link in (q.text, q.article, *q.context.split("\n\n"))} for part in fold]
        assert sum(map(len, seen)) == len(set.union(*seen))
        assert not overlapping(fold[2], fold[0] + fold[1])


def test_a_generic_wording_does_not_chain_passages(read):
    generic = [{"question": "Who is meant?", "answer": f"Person{n}", "context": passage(n)} for n in range(25)]
    [[train, validation, test]] = parts(read("q.jsonl", generic))
    assert (len(train), len(validation), len(test)) == (16, 4, 5)
    assert not overlapping(test, train)
    one_question = read("r.jsonl", [row | {"answer": "Ann"} for row in generic])
    assert len({question.group for question in one_question.questions}) == 1


def story(number):
    return f"The long road out of Town{number} crosses the river twice, then climbs for miles to the old mill."


@pytest.mark.parametrize("place", ["prompt", "system", "context"])
def test_a_passage_is_found_wherever_it_is_pasted_and_an_instruction_links_nothing(read, place):
    def row(town, number):
        asked = {"prompt": f"What is fact {number} of Town{town}?", "chosen": "a", "rejected": "b"}
        return asked | {place: f"{story('0000')} {story(town)} Part {number}. {asked['prompt']}"}

    corpus = read("q.jsonl", [row(town, number) for town in range(20) for number in range(3)])
    assert Counter(Counter(question.group for question in corpus.questions).values()) == {3: 20}


def test_a_chain_of_overlapping_chunks_can_still_be_split(read):
    rows = [{"question": f"Where is {n}?", "answer": "a", "context": f"{story(n)} {story(n + 1)}"} for n in range(100)]
    sizes = Counter(question.group for question in read("q.jsonl", rows).questions).values()
    assert max(sizes) <= 20 and len(sizes) <= 10


def test_too_few_groups_are_told(read):
    with pytest.raises(InputError, match="30 in 1 group"):
        parts(read("q.jsonl", towns(10, per_article=10)))
    assert "into 5 group" in read("q.jsonl", towns(10, per_article=2)).notices[0]
    assert not read("q.jsonl", towns(10, per_article=10), columns=Columns(article="")).notices


def test_a_large_group_goes_to_training(read):
    corpus = read("q.jsonl", [row | {"title": "Big"} if n < 90 else row for n, row in enumerate(towns(50))])
    for seed in range(5):
        assert [len(part) for part in parts(corpus, seed=seed)[0]] == pytest.approx([96, 24, 30], abs=3)


def test_ready_made_folds_keep_passages_apart(write, tmp_path):
    write("train.jsonl", towns(6)[1:])
    write("test.jsonl", towns(6)[:1])
    assert [drop.row for drop in read_corpus(DataConfig(source=str(tmp_path))).dropped] == [1, 2]


def test_earlier_groups_and_files_still_count(read, tmp_path):
    question = read("q.jsonl", towns(2, per_article=2)).questions[0]
    # The group that release 0.1.0 gave it, and stored in an adapter's trained_on.json.
    assert {"90bcbf5cbd40bff1", group_id(question.text)} <= question.links
    old = {"id": "i", "group": "g", "text": "Q?", "true": ["a"], "false": ["b"], "category": "", "context": ""}
    pq.write_table(pa.Table.from_pylist([old | {"system": "", "history": [], "options": []}]), tmp_path / "old")
    assert read_rows(tmp_path / "old", Question) == [Question("i", "g", "Q?", ("a",), ("b",))]


def test_a_limit_takes_whole_passages_from_every_article(read):
    questions = read("q.jsonl", towns(40, per_article=8), limit=31).questions
    assert set(Counter(question.context for question in questions).values()) == {3}
    assert list(Counter(question.article for question in questions).values()) == [6] * 5


def test_a_miss_has_a_passage_of_its_part_and_article_that_lacks_the_answer(read):
    part = read("q.jsonl", towns(12, per_article=3)).questions[:27]
    misses = retrieval_misses(part, 1, 0)
    assert len(misses) == 9  # every passage holds "long ago", and a yes needs no words
    assert misses == retrieval_misses(part[::-1], 1, 0)
    for miss in misses:
        [source] = [question for question in part if question.text == miss.text]
        assert (miss.miss, miss.answers, miss.group, miss.article) == (True, (), source.group, source.article)
        assert miss.id != source.id
        assert miss.context in {question.context for question in part}
        assert source.true[0] not in miss.context
    assert len(retrieval_misses(part, 1 / 6, 0)) == 3
    assert retrieval_misses(part[:3], 1, 0) == retrieval_misses(part, 0, 0) == []
