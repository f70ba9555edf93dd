"""What a model wrote to a question before training, and how that was graded."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ralfit.data.question import Question

PROBED_WITH_PASSAGE = 500  # questions, roughly; this bounds what the ranks cost on a large data set


@dataclass(frozen=True, slots=True)
class OwnAnswer:
    question: str  # its id
    style: str  # of the prompt
    response: str
    grade: str


def is_recall(question: Question) -> bool:
    """Whether the answer has to come from the model's memory, so that declining depends on what the model knows."""
    return question.answerable and not question.context


def worth_probing(questions: Sequence[Question]) -> list[Question]:
    """All closed-book questions, and some of every second passage's: their answers decide only the ranks."""
    passages = sorted({question.context for question in questions} - {""})[::2]
    sizes = Counter(question.context for question in questions)
    if (total := sum(sizes[passage] for passage in passages)) > PROBED_WITH_PASSAGE:
        passages = passages[:: math.ceil(total / PROBED_WITH_PASSAGE)]
    chosen = {"", *passages}
    return [question for question in questions if question.context in chosen]


def with_false_answers(questions: Sequence[Question], own: Sequence[OwnAnswer] = ()) -> list[Question]:
    """The questions that have true and false answers. One that has no false answer gets the model's own wrong one."""
    wrong = {answer.question: (answer.response,) for answer in own if answer.grade == "wrong"}
    filled = (replace(question, false=question.false or wrong.get(question.id, ())) for question in questions)
    return [question for question in filled if question.has_choice]
