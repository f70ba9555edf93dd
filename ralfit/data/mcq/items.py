"""The multiple-choice presentation of a question: listed options, and a label to answer with."""

from dataclasses import dataclass
from string import ascii_uppercase

from ralfit.data.formats.commonsense import true_false_prompt
from ralfit.data.prompts import Example
from ralfit.data.question import TRUE_FALSE, Question

_TRUTH = {("true", "false"): True, ("false", "true"): False}
_LETTERS = tuple(ascii_uppercase)
_NUMBERS = tuple(str(number) for number in range(1, len(_LETTERS) + 1))


@dataclass(frozen=True, slots=True)
class McqItem:
    question: str  # its id
    group: str
    prompt: str
    options: tuple[str, ...]  # the labels, in the order shown
    contents: tuple[str, ...]  # the answer behind each label
    answer: str  # the right label

    @property
    def example(self) -> Example:
        return Example(self.prompt, tuple(f" {label}" for label in self.options))


def truth_of(question: Question) -> bool | None:
    """The answer to a true/false question, and None for any other."""
    if len(question.options) != 2:
        return None
    return _TRUTH.get((question.true[0].lower(), question.false[0].lower()))


def option_count(question: Question) -> int:
    return len(question.options) or 2


def all_orders(question: Question, labels: str = "ab", false_index: int = 0, true_index: int = 0) -> list[McqItem]:
    """Every cyclic shift, the source's order first. A free-text question sets one true answer against one false."""
    return [shifted(question, shift, labels, false_index, true_index) for shift in range(option_count(question))]


def right_position(question: Question) -> int:
    """Where the right answer stands before any shift."""
    return question.options.index(question.true[0]) if question.options else 0


def shifted(question: Question, shift: int, labels: str, false_index: int = 0, true_index: int = 0) -> McqItem:
    """Move the first `shift` options to the end. Under `tf`, a question that is not true/false gets letters."""
    right = question.true[true_index]
    listed = question.options or (right, question.false[false_index])
    contents = listed[shift:] + listed[:shift]
    if labels == "tf" and truth_of(question) is not None:
        options: tuple[str, ...] = TRUE_FALSE if contents[0].lower() == "true" else TRUE_FALSE[::-1]
        body = true_false_prompt(question.text, *options)
    else:
        options = (_NUMBERS if labels == "12" else _LETTERS)[: len(contents)]
        lines = [f"{label}. {content}" for label, content in zip(options, contents, strict=True)]
        body = "\n".join([f"Question: {question.text}", *lines])
    prompt = f"{_lead(question)}{body}\nAnswer:"
    return McqItem(question.id, question.group, prompt, options, contents, options[contents.index(right)])


def _lead(question: Question) -> str:
    turns = [f"{'Question' if role == 'user' else 'Answer'}: {content}" for role, content in question.history]
    return "".join(f"{block}\n\n" for block in (question.system, question.context, *turns) if block)
