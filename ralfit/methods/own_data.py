"""Questions from another source in place of the fold's, for a method that was published with data of its own."""

from collections.abc import Sequence

from ralfit.config import Config
from ralfit.config.data import DataConfig
from ralfit.config.methods import OwnData
from ralfit.data.corpus import read_corpus
from ralfit.data.identity import overlapping, shuffled
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.progress import notice


def own_source(config: Config) -> DataConfig | None:
    own = config.method.own
    return DataConfig(source=own.data, limit=own.questions) if isinstance(own, OwnData) and own.data else None


def own_questions(source: DataConfig, held_out: Sequence[Question], config: Config) -> list[Question]:
    from ralfit.model.preparation import fitting

    questions = read_corpus(source, config.seed).questions
    repeats = overlapping(questions, held_out)
    if len(repeats) == len(questions):
        raise InputError(f"every question in {source.source} is a validation or test question")
    if repeats:
        notice(
            f"{len(repeats)} of {config.method.name}'s own questions are validation or test questions, and left out."
        )
    return shuffled(fitting([each for each in questions if each.id not in repeats], config), config.seed, "own")
