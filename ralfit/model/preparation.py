"""From a corpus to the questions of each fold, for one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from ralfit.config import Config
from ralfit.data import shortcuts
from ralfit.data.corpus import Corpus
from ralfit.data.misses import retrieval_misses
from ralfit.data.prompts import as_served
from ralfit.data.question import Question
from ralfit.data.splits import make_folds
from ralfit.engine.guard import context_length
from ralfit.model.lengths import within_length
from ralfit.model.loading import check_chat_template, load_architecture, load_encoder
from ralfit.model.provenance import trained_links, unseen_by
from ralfit.model.source import has_chat_template
from ralfit.progress import notice

FEW_TEST_QUESTIONS = 50


class Split(NamedTuple):
    train: list[Question]
    validation: list[Question]
    test: list[Question]


def fitting(questions: Sequence[Question], config: Config) -> list[Question]:
    """Those that the model can read, under the user's system prompt and layout."""
    served = [as_served(question, config.data) for question in questions]
    chats = config.eval.generate is not False or "chat" in (config.train.prompt, config.eval.prompt)
    if chats and has_chat_template(config.model):
        check_chat_template(load_encoder(config.model), served)
    return _short_enough(served, config)


def _short_enough(served: Sequence[Question], config: Config) -> list[Question]:
    context = context_length(load_architecture(config.model).get_text_config())
    return within_length(served, cache(partial(load_encoder, config.model)), config.data.max_tokens, context)


def with_misses(questions: list[Question], config: Config) -> list[Question]:
    misses = retrieval_misses(questions, config.data.misses, config.seed)
    return questions + _short_enough([as_served(each, config.data) for each in misses], config)


def split_corpus(corpus: Corpus, config: Config) -> list[Split]:
    """Also says what the split cannot show, while there is still time to change the data."""
    kept = {question.id: question for question in fitting(corpus.questions, config)}
    usable = replace(corpus, questions=list(kept.values()), folds=[fold.only(kept) for fold in corpus.folds])
    splits, seen = [], trained_links(config.train.start)
    for fold in make_folds(usable, config.data.folds, config.seed):
        train, validation, test = (with_misses([kept[name] for name in part], config) for part in fold)
        # A balance that is chosen on answers which an earlier adapter has learnt by heart declines too seldom.
        validation = [each for each in validation if seen.isdisjoint(each.links)] or validation
        splits.append(Split(train, validation, unseen_by(config.model, config.train.start, test)))
    if warning := shortcuts.warning(usable.questions):
        notice(warning)
    if (tested := sum(len(split.test) for split in splits)) < FEW_TEST_QUESTIONS:
        notice(
            f"There are only {tested} test questions, too few to show any but a very large change. "
            "Give more questions, or test each of them with --folds 5."
        )
    return splits
