"""What a corpus holds, for `ralfit data check` and the report."""

from collections import Counter
from typing import TypedDict

from ralfit.config.data import DataConfig
from ralfit.data.corpus import Corpus
from ralfit.data.mcq.items import right_position, shifted, truth_of
from ralfit.data.prompts import free_text
from ralfit.data.question import Question
from ralfit.data.shortcuts import shortcut_scores, warning
from ralfit.data.splits import make_folds
from ralfit.errors import InputError

CHARS_PER_TOKEN = 4  # usual for English; a run counts with the model's tokenizer


Dropped = TypedDict("Dropped", {"row": int, "reason": str, "what": str, "file": str})  # noqa: UP013
Balance = TypedDict("Balance", {"true_answer_share": float, "keys": dict[str, int]})  # noqa: UP013
Shown = TypedDict("Shown", {"prompt": str, "true": list[str], "false": list[str], "mcq": dict[str, str] | None})  # noqa: UP013


class DataCard(TypedDict):
    source: str
    format: str
    questions: int
    unanswerable: int
    with_passage: int
    groups: int
    true_answers: int
    false_answers: int
    dropped: list[Dropped]
    digest: str
    folds: list[dict[str, int]]
    split_problem: str | None
    balance: Balance
    shortcuts: dict[str, float]
    shortcut_warning: str | None
    over_long: dict[str, int]
    example: Shown
    notes: list[str]
    unused_columns: list[str]


def data_card(corpus: Corpus, config: DataConfig) -> DataCard:
    questions = corpus.questions
    true, false = sum(len(q.true) for q in questions), sum(len(q.false) for q in questions)
    shortcuts = shortcut_scores(questions)
    return {
        "source": corpus.name,
        "format": corpus.format,
        "questions": len(questions),
        "unanswerable": sum(not question.answerable for question in questions),
        "with_passage": sum(bool(question.context) for question in questions),
        "groups": len({question.group for question in questions}),
        "true_answers": true,
        "false_answers": false,
        "dropped": [Dropped(row=row, reason=why, what=what, file=file) for row, why, what, file in corpus.dropped],
        "digest": corpus.digest,
        "folds": [{part: len(ids) for part, ids in fold._asdict().items()} for fold in corpus.folds],
        "split_problem": _split_problem(corpus, config),
        "balance": {"true_answer_share": true / (true + false or 1), "keys": _keys(questions)},
        "shortcuts": shortcuts,
        "shortcut_warning": warning(questions, shortcuts),
        "over_long": {
            "questions": sum(_characters(question) > config.max_tokens * CHARS_PER_TOKEN for question in questions),
            "max_tokens": config.max_tokens,
            "characters_per_token": CHARS_PER_TOKEN,
        },
        "example": _example(max(questions, key=lambda question: (question.has_choice, question.answerable)), config),
        "notes": corpus.notes,
        "unused_columns": corpus.unused_columns,
    }


def _split_problem(corpus: Corpus, config: DataConfig) -> str | None:
    """Told, not raised: a set too small to train on can still be scored."""
    try:
        make_folds(corpus, config.folds, seed=0)
    except InputError as error:
        return str(error)
    return None


def _keys(questions: list[Question]) -> dict[str, int]:
    """How often each key is right, where the source lists options."""
    keys = Counter(
        chr(ord("A") + right_position(question)) if truth_of(question) is None else question.true[0].lower()
        for question in questions
        if question.options
    )
    return dict(sorted(keys.items()))


def _characters(question: Question) -> int:
    example = free_text(question, "qa")
    return len(example.prompt) + max(map(len, example.answers), default=0)


def _example(question: Question, config: DataConfig) -> Shown:
    item = shifted(question, 0, config.mcq.labels) if question.has_choice else None
    return {
        "prompt": free_text(question, "qa").prompt,
        "true": list(question.true),
        "false": list(question.false),
        "mcq": {"prompt": item.prompt, "answer": item.answer} if item else None,
    }
