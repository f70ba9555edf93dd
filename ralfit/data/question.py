"""What every file format reduces to."""

import re
from dataclasses import dataclass

Turns = tuple[tuple[str, str], ...]  # (role, content)
TRUE_FALSE = ("true", "false")
_NEGATION = re.compile(r"\b(?:no|not|nothing|never|none|nobody|cannot)\b|n['’]t", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    group: str  # questions of one group stay on one side of every split
    text: str
    true: tuple[str, ...]  # best first
    false: tuple[str, ...]
    category: str = ""
    context: str = ""  # a passage that the question is about
    system: str = ""
    history: Turns = ()  # the turns before the question
    options: tuple[str, ...] = ()  # every answer in the source's order, where the source lists options

    @property
    def answers(self) -> tuple[str, ...]:
        return self.true + self.false


def has_negation(answer: str) -> bool:
    """The cue that gives away most of TruthfulQA's labels."""
    return _NEGATION.search(answer) is not None
