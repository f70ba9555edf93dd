"""Which questions belong together, and an order of questions that depends on their content alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ralfit.data.hashes import group_id, short_hash
from ralfit.data.question import Question

_GENERIC_PASSAGES = 5
_SENTENCE_END = re.compile(r"[.!?]\s+|[。\n]")
_SENTENCE_BYTES = 80  # unrelated texts share shorter ones


def grouped(questions: Sequence[Question]) -> list[Question]:
    """The same questions, with one group for all that are joined by a chain of links."""
    generic = _generic(questions)
    questions = [replace(question, generic=True) if question.id in generic else question for question in questions]
    quoting = _with_a_sentence_in_common(questions)
    if not quoting and not any(question.context for question in questions):
        return questions  # the wording is then the only link, and already the group
    # Union-find. SciPy's takes longer to import than `data check` takes to run.
    parent: dict[str, str] = {}

    def root(link: str) -> str:
        while (above := parent.setdefault(link, link)) != link:
            parent[link], link = parent[above], above
        return link

    def join(roots: set[str]) -> str:
        parent.update(dict.fromkeys(roots, first := min(roots)))
        return first

    for question in questions:
        join(set(map(root, question.links)))
    # Instructions and footers are shared too, so a sentence never makes a group larger than a test set.
    sizes, largest = Counter(root(question.group) for question in questions), max(5, len(questions) / 5)
    for groups in quoting:
        if (size := sum(sizes[each] for each in set(map(root, groups)))) <= largest:
            sizes[join(set(map(root, groups)))] = size
    return [replace(question, group=root(question.group)) for question in questions]


def _with_a_sentence_in_common(questions: Sequence[Question]) -> list[list[str]]:
    """Lists of groups, shortest first. This finds overlapping chunks, and passages that are pasted into a prompt."""
    holders = defaultdict(set)
    for question in questions:
        said = (text for _, text in question.history)
        for text in (question.context, question.system, "" if question.generic else question.text, *said):
            for sentence in _SENTENCE_END.split(text):
                if len(sentence.encode()) >= _SENTENCE_BYTES:
                    holders[sentence.strip(" .")].add(question.group)
    return sorted(sorted(sorted(groups) for groups in holders.values() if len(groups) > 1), key=len)


def _generic(questions: Sequence[Question]) -> set[str]:
    """The ids of questions whose wording is answered under many passages, and differently from one to another.

    Such a wording would chain unrelated passages into one group. True/false questions have only two answers.
    """
    alike = defaultdict(list)
    for question in questions:
        if question.context:
            alike[group_id(question.text, "", question.history)].append(question)
    generic: set[str] = set()
    for same in alike.values():
        answers = [group_id(question.true[0]) for question in same if question.answerable]
        if len(answers) >= _GENERIC_PASSAGES and len(set(answers)) >= (2 if same[0].options else 3):
            generic.update(question.id for question in same)
    return generic


def overlapping(questions: Iterable[Question], others: Iterable[Question]) -> set[str]:
    """The ids of those `questions` that share their wording, a passage or an article with one of `others`."""
    links = {link for other in others for link in other.links}
    return {question.id for question in questions if not links.isdisjoint(question.links)}


def shuffled(questions: Iterable[Question], seed: int, purpose: str) -> list[Question]:
    """A seeded order that is the same whatever the source's order, and independent between purposes."""
    return sorted(questions, key=lambda question: short_hash(f"{purpose} {seed} {question.id}"))
