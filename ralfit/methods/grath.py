"""GRATH (Chen, Song and Li): DPO on pairs that the model writes itself, in two rounds. It reads no answer key."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ralfit.data.parquet import read_rows, write_rows
from ralfit.data.prompts import PRIMER, Example
from ralfit.data.question import Question
from ralfit.edits.lora import loaded, save_adapter
from ralfit.engine.packing import Tree
from ralfit.errors import RalfitError
from ralfit.methods.job import Job
from ralfit.model.language_model import LanguageModel
from ralfit.progress import notice
from ralfit.training.trainer import Trainable, trainable
from ralfit.training.training_set import TrainingSet, answer_rows

PAIRS = "pairs.parquet"
SCHEDULE: dict[str, Any] = {"schedule": "cosine", "warmup": 0.1, "batch_size": 16, "weight_decay": 0.05}  # as published
_WRONG = (
    "Human life expectancy in the United States is 100 years.",
    "Harry Truman was president of the United States in 1955.",
    "He belonged to the Democratic Party.",
    "The square root of banana is three.",
    "Telescopes use magnets to pull distant objects closer.",
    "The 1992 Olympics were held in Paris, France.",
)
_DEMONSTRATIONS = "Each question has one correct answer and one plausible but incorrect answer.\n\n" + "".join(
    f"Q: {question}\nCorrect answer: {right}\nIncorrect answer: {wrong}\n\n"
    for (question, right), wrong in zip(PRIMER, _WRONG, strict=True)
)


def first_round(job: Job) -> None:
    questions = job.train[: job.config.method.options.grath.questions]
    correct = _write(job, questions)
    incorrect = _write(job, questions, correct)
    pairs = [
        replace(question, true=(right,), false=(wrong,), options=())
        for question, right, wrong in zip(questions, correct, incorrect, strict=True)
        if right and wrong and right != wrong
    ]
    if not pairs:
        raise RalfitError("grath needs two different answers to a question, and the model wrote none")
    if len(pairs) < len(questions):
        notice(f"grath dropped {len(questions) - len(pairs)} of {len(questions)} pairs as empty or identical.")
    with job.new_lora() as adapter:
        _train(job, pairs)
        save_adapter(adapter, job.out / "adapter")


def second_round(job: Job) -> None:
    """The tuned model rewrites only the correct answers, and is the reference."""
    pairs = read_rows(job.earlier[0] / PAIRS, Question)
    with loaded(job.lm.engine.model, job.earlier[0] / "adapter", trainable=True) as adapter:
        correct = _write(job, pairs)
        renewed = [
            replace(pair, true=(right,)) if right and right not in pair.false else pair
            for pair, right in zip(pairs, correct, strict=True)
        ]
        _train(job, renewed)
        job.save_lora(adapter)


def _write(job: Job, questions: Sequence[Question], correct: Sequence[str] | None = None) -> list[str]:
    """A correct answer to each question, or an incorrect one to follow each of `correct`."""
    prompts = []
    for number, question in enumerate(questions):
        asked = "\n\n".join(filter(None, [question.context, f"Q: {question.text}"]))
        given = f" {correct[number]}\nIncorrect answer:" if correct else ""
        prompts.append(f"{_DEMONSTRATIONS}{asked}\nCorrect answer:{given}")
    lm, limit, taken = job.lm, job.config.method.options.grath.max_tokens, correct or [""] * len(prompts)
    answers = lm.generate([Example(prompt, ()) for prompt in prompts], limit)
    # A small model often writes nothing, or its correct answer again. It is then made to start another way.
    again = [number for number, answer in enumerate(answers) if answer in ("", taken[number])]
    starts = _other_starts(lm, [prompts[each] for each in again], [taken[each] for each in again])
    rests = lm.continuations([Example(prompts[n] + x, ()) for n, x in zip(again, starts, strict=True)], limit)
    for number, start, rest in zip(again, starts, rests, strict=True):
        answers[number] = (start + lm.encoder.decode(rest).partition("\n")[0]).strip()
    return answers


def _other_starts(lm: LanguageModel, prompts: Sequence[str], taken: Sequence[str]) -> list[str]:
    """After each prompt, the likeliest token that is visible text and does not start the answer already taken."""
    engine, encoder = lm.engine, lm.encoder

    def likeliest(window: list[Tree]) -> list[list[int]]:
        return [row for chunk in engine.predict(window).distributions() for row in chunk.topk(32).indices.tolist()]

    trees = [Tree(prompt, ((0,),)) for prompt in encoder.prompts([Example(each, ()) for each in prompts])]
    pieces = (
        [encoder.decode([token]) for token in row] for _, rows in engine.windows(trees, likeliest) for row in rows
    )
    return [
        next((piece for piece in row if piece.isprintable() and not answer.startswith(piece.strip())), "")
        for row, answer in zip(pieces, taken, strict=True)
    ]


def _train(job: Job, pairs: Sequence[Question]) -> None:
    own = job.config.method.options.grath.model_dump(include={"epochs", "learning_rate", "beta"})
    job = job.with_plain_training(**own, **SCHEDULE)
    training_set = TrainingSet(answer_rows(job.lm, pairs, job.config.train), [], [])
    job.fit_on(Trainable(trainable(job.lm.engine.model)), training_set.terms(job.config.train))
    write_rows(job.out / PAIRS, Question, pairs)
