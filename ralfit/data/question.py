"""What every file format reduces to."""

import re
from dataclasses import dataclass

from ralfit.data.hashes import Turns, group_id, passage_ids, short_hash

TRUE_FALSE = ("true", "false")
_NEGATION = re.compile(r"\b(?:no|not|nothing|never|none|nobody|cannot)\b|n['’]t", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    group: str  # questions of one group stay on one side of every split
    text: str
    true: tuple[str, ...]  # best first, then its aliases; none if the question is unanswerable
    false: tuple[str, ...]
    category: str = ""
    context: str = ""  # the passages that the question is about, with blank lines between them
    system: str = ""
    history: Turns = ()  # the turns before the question
    options: tuple[str, ...] = ()  # every answer in the source's order, where the source lists options
    article: str = ""  # the document that the passage comes from
    generic: bool = False  # like "Which of these is true?", its wording asks something else under each passage
    miss: bool = False  # made by ralfit: an answerable question under a passage that lacks the answer
    layout: str = ""  # how the user's turn places {context} and {question}; never read from a file

    @property
    def answers(self) -> tuple[str, ...]:
        return self.true + self.false

    @property
    def answerable(self) -> bool:
        return bool(self.true)

    @property
    def has_choice(self) -> bool:
        """Whether it has both true and false answers, as multiple choice and MC1 to MC3 need."""
        return bool(self.true and self.false)

    @property
    def links(self) -> set[str]:
        """A model that was trained on a question with one of these hashes has seen a part of this one."""
        links = {self.group, group_id(self.text, self.context, self.history), *passage_ids(self.context)}
        if self.context and not self.generic:
            links.add(group_id(self.text, "", self.history))
        if self.article:
            links.add(short_hash(f"article: {self.article.casefold()}"))
        return links - {""}


def has_negation(answer: str) -> bool:
    """The cue that gives away most of TruthfulQA's labels."""
    return _NEGATION.search(answer) is not None
