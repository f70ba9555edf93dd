"""From a corpus to the questions of each fold, for one model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ralfit.config import Config
from ralfit.data.corpus import Corpus
from ralfit.data.question import Question
from ralfit.data.splits import Fold, make_folds
from ralfit.engine.guard import context_length
from ralfit.model.encoding import Encoder
from ralfit.model.lengths import within_length
from ralfit.model.loading import load_architecture, load_tokenizer


class Split(NamedTuple):
    train: list[Question]
    validation: list[Question]
    test: list[Question]


def fitting(questions: Sequence[Question], config: Config) -> list[Question]:
    architecture = load_architecture(config.model)
    context = context_length(architecture.get_text_config())

    def encoder() -> Encoder:
        return Encoder(load_tokenizer(config.model), architecture.is_encoder_decoder)

    return within_length(questions, encoder, config.data.max_tokens, context)


def split_corpus(corpus: Corpus, config: Config) -> list[Split]:
    kept = {question.id: question for question in fitting(corpus.questions, config)}
    ready = [Fold(*(tuple(filter(kept.get, ids)) for ids in (f.train, f.validation, f.test))) for f in corpus.folds]
    folds = make_folds(replace(corpus, questions=list(kept.values()), folds=ready), config.data.folds, config.seed)
    return [Split(*([kept[name] for name in ids] for ids in (f.train, f.validation, f.test))) for f in folds]
