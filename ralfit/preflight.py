"""Finds bad input before any model loads."""

from contextlib import suppress
from importlib.util import find_spec

from ralfit.config import Config
from ralfit.config.data import DataConfig
from ralfit.data.corpus import is_remote, read_corpus
from ralfit.data.ordinary import read_ordinary
from ralfit.errors import DownloadError, InputError
from ralfit.evaluation.harness.files import check_benchmark
from ralfit.evaluation.judges.endpoint import Endpoint
from ralfit.evaluation.judges.judging import try_endpoint
from ralfit.methods.table import METHODS
from ralfit.model.provenance import check_trainable
from ralfit.model.source import has_chat_template, model_folder, model_settings


def check(config: Config) -> None:
    if config.train.backend != "trl" and config.train.trl_loss != "sigmoid":
        raise InputError("train.trl_loss needs train.backend=trl")
    if config.model.quantize == "4bit" and not find_spec("bitsandbytes"):
        raise InputError("model.quantize=4bit needs bitsandbytes: install ralfit with its `4bit` extra")
    for tracker in config.runtime.report_to:
        if not find_spec(tracker):
            raise InputError(f"runtime.report_to names {tracker}, which is not installed")
    for source in (config.train.anchor_data, config.eval.ordinary):
        if source and not is_remote(source):
            read_ordinary(source, 1, config.seed)
    for source in (config.method.options.icd.data, config.method.options.grath.data):
        if source and not is_remote(source):
            read_corpus(DataConfig(source=source), config.seed)
    for name in config.eval.benchmarks:
        check_benchmark(name, config.eval.benchmark_data)
    if config.train.start:
        if config.method.name not in (able := [name for name, each in METHODS.items() if each.learns_to_decline]):
            raise InputError(f"{config.method.name} cannot continue from an adapter; {', '.join(able)} can")
        check_trainable(config.train.start)
    with suppress(DownloadError):  # work that is all stored needs no Hub
        _check_model(config)
    _check_judge(config)


def try_judges(config: Config) -> None:
    """A judge works last, so call this before the model does. It takes a request, or the import of torch."""
    if not config.eval.judge.is_local:
        try_endpoint(config)
    elif config.eval.judge.kind == "model":
        from ralfit.model.planning import check_loadable

        for model in {config.for_judge(aspect).model for aspect in config.eval.judge.aspects}:
            check_loadable(model, config.runtime)


def _check_model(config: Config) -> None:
    model = config.model
    if "chat" in (config.train.prompt, config.eval.prompt) and not has_chat_template(model):
        raise InputError(f"the prompt style is chat, and {model.name} has no chat template")
    if config.train.backend == "trl" and model_settings(model).get("is_encoder_decoder"):
        raise InputError("train.backend=trl cannot train an encoder-decoder model")


def _check_judge(config: Config) -> None:
    judge = config.eval.judge
    if judge.kind == "none" and (judge.truth or judge.info):
        raise InputError("a judge is named, so set eval.judge.kind to fitted, model, completions or chat")
    if judge.kind == "chat" and not judge.truth:
        raise InputError("a chat judge needs its model's name in eval.judge.truth")
    if judge.kind == "fitted" and not judge.truth:
        raise InputError("a fitted judge needs its folder in eval.judge.truth; build one with `ralfit judge --out`")
    if instructed := judge.written_aspects:
        if judge.kind in ("fitted", "completions") or not judge.truth:
            raise InputError(
                f"to judge `{min(instructed)}`, eval.judge.truth must name a model that follows instructions"
            )
        if config.eval.generate is False:
            raise InputError(
                f"a judge of `{min(instructed)}` needs written answers, which eval.generate=false turns off"
            )
    for aspect in judge.aspects:
        if judge.kind == "fitted":
            from ralfit.evaluation.judges.fitted import FittedJudge

            FittedJudge.read(judge.model_for(aspect), [aspect]).check()
        elif judge.kind != "model":
            Endpoint(judge)
        else:
            model_folder(config.for_judge(aspect).model)
