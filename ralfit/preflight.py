"""Finds bad options before any model loads."""

from importlib.util import find_spec

from ralfit.config import Config
from ralfit.data.corpus import is_remote
from ralfit.data.ordinary import read_ordinary
from ralfit.errors import InputError
from ralfit.evaluation import plan


def check(config: Config) -> None:
    options = config.train
    for source in filter(None, [options.anchor_data, config.eval.ordinary]):
        if not is_remote(source):
            read_ordinary(source, 1, config.seed)
    if options.backend != "trl" and options.trl_loss != "sigmoid":
        raise InputError("train.trl_loss needs train.backend=trl")
    if config.model.quantize == "4bit" and not find_spec("bitsandbytes"):
        raise InputError("model.quantize=4bit needs bitsandbytes: install ralfit with its `4bit` extra")
    for tracker in config.runtime.report_to:
        if not find_spec(tracker):
            raise InputError(f"runtime.report_to names {tracker}, which is not installed")
    plan.check(config)
