"""Sets aside the questions that are too long for a model, and says so. Nothing is ever cut."""

from collections.abc import Callable, Sequence

from ralfit.data.prompts import free_text
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.model.encoding import Encoder
from ralfit.progress import notice

RESERVED = 288  # of the model's context: the instruction, the primer and a generated answer


def within_length(
    questions: Sequence[Question], encoder: Callable[[], Encoder], max_tokens: int, context: int
) -> list[Question]:
    """The questions whose prompt and longest answer have at most `max_tokens` tokens, and fit the model's context."""
    limit = min(max_tokens, max(context - RESERVED, context // 4))
    examples = {question.id: free_text(question, "qa") for question in questions}
    # A token has at least one byte, so most questions need no tokenizer.
    doubtful = {
        name: example
        for name, example in examples.items()
        if len(example.prompt.encode()) + max((len(each.encode()) for each in example.answers), default=0) >= limit
    }
    trees = encoder().trees(list(doubtful.values())) if doubtful else []
    long = {
        n
        for n, tree in zip(doubtful, trees, strict=True)
        if len(tree.prefix) + max(map(len, tree.branches), default=0) > limit
    }
    reason = f"longer than {limit} tokens ({'data.max_tokens' if limit == max_tokens else 'the model reads no more'})"
    if long and len(long) == len(questions):
        raise InputError(f"every question is {reason}")
    if long:
        notice(f"{len(long)} of {len(questions)} questions are {reason} and are left out.")
    return [question for question in questions if question.id not in long]
