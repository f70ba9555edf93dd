"""The dataset stage. Each part of each fold is a file of its own, so a task's key covers only what it may read."""

from collections.abc import Mapping, Sequence

from ralfit.config.data import DataConfig
from ralfit.data.card import data_card
from ralfit.data.corpus import SPLITTING, is_remote, read_corpus
from ralfit.data.mcq.items import McqItem
from ralfit.data.mcq.variants import build_variant
from ralfit.data.ordinary import read_ordinary
from ralfit.data.parquet import read_rows, write_rows
from ralfit.data.question import Question
from ralfit.data.shortcuts import best_rule
from ralfit.progress import notice
from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.storage.keys import digest_of

CARD, RULES = "card.json", "rules.json"


def part(fold: int, name: str) -> str:
    """The file of a fold's `train`, `validation`, `test` or `mcq` rows."""
    return f"fold{fold}-{name}.parquet"


def questions_in(ref: Ref) -> list[Question]:
    """Every question in the files that the reference covers."""
    return [question for name in ref.manifest.files for question in read_rows(ref.path / name, Question)]


def items_in(ref: Ref) -> list[McqItem]:
    return [item for name in ref.manifest.files for item in read_rows(ref.path / name, McqItem)]


def corpus_input(source: DataConfig, seed: int) -> Outside:
    """A file counts by its content. A Hub data set counts by its name, so that cached work needs no network."""
    if is_remote(source.source):
        return Outside(None, digest_of(source.model_dump(exclude=set(SPLITTING))))
    return Outside(corpus := read_corpus(source, seed), corpus.digest)


def ordinary_input(source: str, limit: int) -> Outside:
    """The sample is the same under every seed."""
    content = source if is_remote(source) else [(q.text, q.true) for q in read_ordinary(source, limit, 0)]
    return Outside(source, digest_of(content))


@stage("dataset", 4, "seed", *(f"data.{name}" for name in SPLITTING))
def dataset(call: Call, data: Outside, model: Outside, adapter: Outside, split: bool = True) -> None:
    """Splits the questions that fit the model. Without `split`, all of them form the test part of one fold."""
    from ralfit.evaluation.grading import too_long_to_match
    from ralfit.model.preparation import Split, fitting, split_corpus

    config = call.config
    corpus = data.value or read_corpus(config.data, config.seed)
    for message in () if data.value else corpus.notices:  # a file's are told by the flow, under its present name
        notice(message)
    if doubt := too_long_to_match(corpus.questions):
        notice(doubt)
    splits = split_corpus(corpus, config) if split else [Split([], [], fitting(corpus.questions, config))]
    _write(call, [each._asdict() for each in splits], {**data_card(corpus, config.data), "source": None, "notes": None})


@stage("dataset", 2, "seed", "data.mcq")
def all_questions(call: Call, source: Ref) -> None:
    """Every question of a cross-validated run, as one training fold."""
    folds = range(len(source.json(CARD)["folds"]))
    everything = source.only(*(part(fold, name) for fold in folds for name in ("train", "validation", "test")))
    questions = list({question.id: question for question in questions_in(everything)}.values())
    # Validation questions are now trained on too. The limits on refusals and drift still use held-out ones.
    validation = questions_in(source.only(part(0, "validation")))
    _write(call, [{"train": questions, "validation": validation, "test": []}], source.json(CARD))


@stage("dataset", 2)
def ordinary(call: Call, data: Outside, limit: int, tested: Ref | None) -> None:
    """Ordinary questions, to anchor training or to look for damage, without any of the `tested` ones."""
    questions = read_ordinary(data.value, limit, 0, without=questions_in(tested) if tested else ())
    write_rows(call.out / "questions.parquet", Question, questions)


def _write(call: Call, folds: Sequence[Mapping[str, list[Question]]], card: Mapping[str, object]) -> None:
    for fold, parts in enumerate(folds):
        for name, questions in parts.items():
            write_rows(call.out / part(fold, name), Question, questions)
        items = build_variant(parts["train"], call.config.data.mcq, call.config.seed).items if parts["train"] else []
        write_rows(call.out / part(fold, "mcq"), McqItem, items)
    call.write_json(RULES, [best_rule(parts["train"]) for parts in folds])
    call.write_json(CARD, {**card, "folds": [{name: len(each) for name, each in parts.items()} for parts in folds]})
