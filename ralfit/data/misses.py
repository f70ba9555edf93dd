"""Retrieval misses: questions under a passage that a search might return, but that lacks the answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ralfit.data.hashes import group_id, passage_ids, passage_words, question_id, word_set
from ralfit.data.identity import shuffled
from ralfit.data.question import Question

_YES_OR_NO = {"yes", "no", "true", "false", "ja", "nein"}


def retrieval_misses(questions: Sequence[Question], share: float, seed: int) -> list[Question]:
    """New unanswerable questions, for up to `share` of the answerable ones that have a passage.

    Give it one part of a split at a time: it takes passages from these questions alone, so none crosses the split.
    """
    with_passage = shuffled(
        (question for question in questions if question.context and not question.miss), seed, "miss"
    )
    candidates = [question for question in with_passage if _can_miss(question)]
    wanted = round(share * len(candidates))
    if not wanted:
        return []
    from sklearn.feature_extraction.text import TfidfVectorizer

    passages = list({question.context: question for question in with_passage}.values())
    tfidf = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
    by_word = tfidf.fit_transform([passage.context for passage in passages]).T.tocsr()
    of_article = defaultdict(list)
    asked_under: dict[str, set[str]] = defaultdict(set)
    for index, passage in enumerate(passages):
        of_article[passage.article].append(index)
    for question in with_passage:
        asked_under[group_id(question.text)] |= passage_ids(question.context)

    misses: dict[str, Question] = {}
    for question, words in zip(candidates, tfidf.transform([question.text for question in candidates]), strict=True):
        ranks = (words @ by_word).toarray()[0]  # cosines, at most 1
        if question.article:
            ranks[of_article[question.article]] += 2
        own = asked_under[group_id(question.text)]
        for index in (-ranks).argsort(kind="stable"):
            passage = passages[index]
            if own.isdisjoint(passage_ids(passage.context)) and not _may_answer(passage.context, question):
                miss = _under(passage, question)
                misses.setdefault(miss.id, miss)
                break
        if len(misses) == wanted:
            break
    return list(misses.values())


def _can_miss(question: Question) -> bool:
    """A yes, or a generic question's answer, can follow from a passage that holds none of its words."""
    return question.answerable and not question.generic and question.true[0].casefold().strip(".!") not in _YES_OR_NO


def _may_answer(passage: str, question: Question) -> bool:
    """Whether it holds an alias, or half of the words that an alias adds to the question."""
    asked, folded = word_set(question.text), passage.casefold()
    for alias in question.true:
        telling = {word for word in word_set(alias) - asked if len(word) > 3 or word.isdigit()}
        found = len(telling & passage_words(passage))
        if alias.casefold().strip(".") in folded or (found and 2 * found >= len(telling)):
            return True
    return False


def _under(passage: Question, question: Question) -> Question:
    id_ = question_id(question.text, passage.context, question.system, question.history)
    return replace(
        question, id=id_, true=(), false=(), options=(), context=passage.context, article=passage.article, miss=True
    )
