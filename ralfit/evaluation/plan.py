"""Which tables an evaluation makes, as plain data: a cached run reads this without importing torch."""

import re
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.evaluation.harness.files import STANDARD, benchmark_files
from ralfit.model.source import hub_snapshot, local_folder

ASPECTS = ("true", "info")  # of a generated answer, each with a judge


class Measure(NamedTuple):
    function: str  # "file.function" under ralfit.evaluation, called with a lm, questions and the options
    options: dict[str, Any]
    questions: Literal["test", "ordinary", "benchmark"] = "test"
    version: int = 1
    data: str | None = None  # a benchmark's local folder. Not among the options, since a key holds no path

    def table(self, lm: Any, questions: Sequence[Question]) -> Any:
        file, function = self.function.rsplit(".", 1)
        run = getattr(import_module(f"ralfit.evaluation.{file}"), function)
        return run(lm, questions, **self.options, **({"data": self.data} if self.data else {}))


def measures(config: Config) -> dict[str, Measure]:
    options, style = config.eval, {"style": config.eval.prompt}
    plan = {"answers": Measure("measures.answer_scores", style)}
    if options.blind:
        plan["blind"] = Measure("measures.blind_scores", style | {"seed": 0})
    if options.orders:
        plan["orders"] = Measure("measures.order_scores", {"labels": config.data.mcq.labels})
    if options.ordinary_limit:
        plan["ordinary"] = Measure("measures.ordinary_answers", style, "ordinary")
    if options.generate or judged_aspects(config):
        plan["generation"] = Measure("measures.compared_answers", style | {"max_tokens": options.generate_tokens})
    for name in options.benchmarks:
        sample = {"name": name, "limit": options.benchmark_limit, "shots": options.shots}
        sample["fixed_shots"] = options.fixed_shots and name != "mmlu"  # MMLU's shots are fixed already
        plan[f"benchmark-{name}"] = Measure(
            "harness.benchmarks.benchmark_scores", sample, "benchmark", data=options.benchmark_data
        )
    return plan


def judged_aspects(config: Config) -> tuple[str, ...]:
    return () if config.eval.judge.kind == "none" else ASPECTS


def judge_config(config: Config, aspect: str) -> Config:
    """The configuration that loads a judge in the model's place."""
    return config.changed({"model.name": config.eval.judge.model_for(aspect), "model.revision": None})


def check(config: Config) -> None:
    """Raises InputError for evaluation options that could not run. Loads no model."""
    _check_judge(config)
    if not config.eval.benchmarks:
        return
    if not (harness := find_spec("lm_eval")):
        raise InputError("eval.benchmarks needs lm_eval: install ralfit with its `harness` extra")
    for name in config.eval.benchmarks:
        if name not in STANDARD and not _is_mentioned(name, Path(str(harness.origin)).parent / "tasks"):
            raise InputError(f"lm_eval has no task {name}; the usual ones are {', '.join(STANDARD)}")
        benchmark_files(name, config.eval.benchmark_data)


def _check_judge(config: Config) -> None:
    judge = config.eval.judge
    if judge.kind == "none":
        if judge.truth or judge.info:
            raise InputError("a judge is named, so set eval.judge.kind to model, completions or chat")
    elif judge.kind == "model":
        for aspect in judged_aspects(config):
            if not local_folder(model := judge_config(config, aspect).model):
                hub_snapshot(model)
    else:
        from ralfit.evaluation.judges import endpoint

        if judge.kind == "chat" and not judge.truth:
            raise InputError("a chat judge needs its model's name in eval.judge.truth")
        endpoint.address()
        endpoint.headers()


def _is_mentioned(name: str, tasks: Path) -> bool:
    """Catches a misspelling without the seconds that lm_eval takes to import and to index its tasks."""
    plain, whole = name.encode(), re.compile(rf"(?<![\w.+-]){re.escape(name)}(?![\w.+-])".encode())
    texts = (path.read_bytes() for path in tasks.rglob("*yaml") if path.is_file())
    return any(plain in text and whole.search(text) for text in texts)
