"""Finds bad input before a server starts or a model loads."""

from ralfit import preflight
from ralfit.config import Config
from ralfit.data.corpus import is_remote, read_corpus
from ralfit.data.splits import make_folds
from ralfit.model.source import local_folder, model_folder
from ralfit.storage.store import Store
from ralfit.tasks.identity import model_identity


def check_input(store: Store, config: Config, fetch: bool, split: bool) -> None:
    """A Hub data set is read only with `fetch`, since cached work needs no network."""
    preflight.check(config)
    if fetch or not is_remote(config.data.source):
        corpus = read_corpus(config.data, config.seed)
        if split:
            make_folds(corpus, config.data.folds, config.seed)
    if local_folder(config.model):
        model_folder(config.model)
    else:
        model_identity(store, config.model)
