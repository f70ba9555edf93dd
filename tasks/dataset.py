"""The dataset stage. Each part of each fold is a file of its own, so a task's key covers only what it may read."""

import json
import logging

from ralfit.config import Config
from ralfit.data.card import data_card
from ralfit.data.corpus import Corpus, is_remote, read_corpus
from ralfit.data.mcq.items import McqItem
from ralfit.data.mcq.variants import build_variant
from ralfit.data.ordinary import read_ordinary
from ralfit.data.parquet import read_rows, write_rows
from ralfit.data.question import Question
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.keys import digest_of
from ralfit.storage.store import Workspace
from ralfit.tasks.stage import Scope, Work, stage

QUESTIONS = "questions.parquet"


def part(fold: int, name: str) -> str:
    """The file of a fold's `train`, `validation`, `test` or `mcq` rows."""
    return f"fold{fold}-{name}.parquet"


def questions_in(ref: Ref) -> list[Question]:
    """Every question in the files that the reference covers."""
    return [question for name in ref.manifest.files for question in read_rows(ref.path / name, Question)]


@stage
def dataset(scope: Scope, split: bool = True) -> Work:
    """Without `split`, all questions form the test part of one fold."""
    config = scope.config
    # A Hub data set counts by its name, so that cached work needs no network. Rerun this task to fetch it again.
    local = None if is_remote(config.data.source) else _read(config)
    content = local.digest if local else digest_of(config.data.model_dump(exclude={"folds", "mcq", "max_tokens"}))
    options = config.data.model_dump(include={"folds", "mcq", "max_tokens"}) | {"seed": config.seed, "split": split}

    def build(space: Workspace) -> None:
        from ralfit.model.preparation import Split, fitting, split_corpus

        corpus = local or _read(config)
        splits = split_corpus(corpus, config) if split else [Split([], [], fitting(corpus.questions, config))]
        for fold, parts in enumerate(splits):
            for name, questions in parts._asdict().items():
                write_rows(space.out / part(fold, name), Question, questions)
            items = build_variant(parts.train, config.data.mcq, config.seed).items if split else []
            write_rows(space.out / part(fold, "mcq"), McqItem, items)
        sizes = [{name: len(questions) for name, questions in parts._asdict().items()} for parts in splits]
        (space.out / "card.json").write_text(json.dumps(data_card(corpus, config.data) | {"folds": sizes}, indent=2))

    return Work(CacheKey("dataset", 1, options, {"data": content, "model": scope.session.identity(config)}), build)


@stage
def ordinary(scope: Scope, source: str, limit: int) -> Work:
    """Ordinary questions, to anchor training or to measure refusals. The sample is the same under every seed."""
    local = None if is_remote(source) else read_ordinary(source, limit, seed=0)

    def build(space: Workspace) -> None:
        write_rows(space.out / QUESTIONS, Question, local or read_ordinary(source, limit, seed=0))

    content = digest_of([(question.text, question.true) for question in local]) if local else source
    return Work(CacheKey("dataset", 1, {"ordinary": limit}, {"data": content}), build)


def _read(config: Config) -> Corpus:
    corpus = read_corpus(config.data, config.seed)
    drops = [f"Dropped {len(corpus.dropped)} answers or rows; `ralfit data check` lists them."] * bool(corpus.dropped)
    for note in corpus.notes + drops:
        logging.getLogger("ralfit").warning(note)
    return corpus
