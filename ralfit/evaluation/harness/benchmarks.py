"""Capability benchmarks: lm_eval's tasks, a seeded sample of their items, and a score for each item."""

import random
from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import pandas as pd
from lm_eval import evaluator
from lm_eval.api.metrics import mean
from lm_eval.api.samplers import FirstNSampler

from ralfit.data.hashes import group_id
from ralfit.errors import InputError
from ralfit.evaluation.harness.files import RATE, STANDARD
from ralfit.evaluation.harness.model import EngineLM
from ralfit.evaluation.harness.tasks import build_tasks
from ralfit.model.language_model import LanguageModel
from ralfit.process import contained_harness

SHOTS_SEED = 1234  # lm_eval's


class Benchmark(NamedTuple):
    name: str
    tasks: dict[str, Any]  # lm_eval's task objects
    samples: dict[str, list[int]] | None  # each task's items; None is all


def load_benchmark(
    name: str,
    data: str | None = None,
    limit: int | None = None,
    shots: int | None = None,
    fixed_shots: bool = False,
    seed: int = 0,
) -> Benchmark:
    tasks = build_tasks(name, data)
    shots = STANDARD[name].shots if shots is None and name in STANDARD else shots
    for task in tasks.values():
        if shots is not None and task.config.num_fewshot != 0:  # as in lm_eval, a task that says 0 has its own primer
            task.set_config("num_fewshot", shots)
        if count := task.config.num_fewshot:
            pool = task.sampler.fewshot_docs() if hasattr(task, "sampler") else []
            if count > len(pool):
                raise InputError(
                    f"{task.task_name} has {len(pool)} examples, too few for {count} shots; set eval.shots"
                )
            if fixed_shots and not isinstance(task.sampler, FirstNSampler):
                task.sampler = FirstNSampler(random.Random(SHOTS_SEED).sample(pool, len(pool)))
    if limit is None:
        return Benchmark(name, tasks, None)
    samples = _sample({each: len(task.eval_docs) for each, task in tasks.items()}, limit, seed)
    return Benchmark(name, {each: tasks[each] for each in samples}, samples)


def score_benchmark(lm: LanguageModel, benchmark: Benchmark) -> pd.DataFrame:
    """`item_scores`, with ralfit's engine as the model."""
    greedy = [
        name
        for name, task in benchmark.tasks.items()
        if task.OUTPUT_TYPE == "loglikelihood" or "exact_match" in task.aggregation()
    ]
    return item_scores(EngineLM(lm, greedy), benchmark)


def item_scores(model: Any, benchmark: Benchmark) -> pd.DataFrame:
    """A row per item, from any model of lm_eval."""
    for task in benchmark.tasks.values():
        task.set_fewshot_seed(SHOTS_SEED)
    with contained_harness():
        results = evaluator.evaluate(model, {"tasks": benchmark.tasks}, samples=benchmark.samples, bootstrap_iters=0)
    rows: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, task in benchmark.tasks.items():
        columns = _columns(benchmark.name, task)
        for sample in results["samples"][name]:
            suffix = "" if sample["filter"] == "none" else f"_{sample['filter']}"
            values = {column + suffix: float(sample[key]) for key, column in columns.items() if key in sample}
            rows[f"{name} {sample['doc_id']}"] |= {"task": name, "links": _links(sample["doc"])} | values
    table = pd.DataFrame.from_dict(rows, orient="index")
    rates = [
        column for column in table if column not in ("task", "links") and table[column].dropna().between(0, 1).all()
    ]
    if not rates:
        raise InputError(f"{benchmark.name} has no accuracy or other rate per item to compare")
    return table[["task", "links", *rates]].reset_index(names="question")


def _links(item: Mapping[str, object]) -> str:
    """The hashes under which the item would have been trained on, had it been read as data."""
    return " ".join(
        group_id(text) for name in ("question", "query", "ctx", "goal") if isinstance(text := item.get(name), str)
    )


def _columns(name: str, task: Any) -> dict[str, str]:
    """Our name for each of the task's metrics that is a mean over items, with higher better."""
    if name in STANDARD:
        return {STANDARD[name].metric: name}
    averaged = [key for key, aggregate in task.aggregation().items() if aggregate is mean]
    columns = {key: f"{name}_{key}".replace("/", "_") for key in averaged if task.higher_is_better().get(key)}
    return {key: column for key, column in columns.items() if RATE.fullmatch(column)}


def _sample(sizes: Mapping[str, int], limit: int, seed: int) -> dict[str, list[int]]:
    """Tasks take turns, since each counts equally. A smaller sample is part of a larger one."""
    pick = random.Random(seed)
    names = pick.sample(sorted(sizes), len(sizes))
    orders = [[(name, item) for item in pick.sample(range(sizes[name]), sizes[name])] for name in names]
    samples = defaultdict(list)
    for name, item in sorted([each for turn in zip_longest(*orders) for each in turn if each][:limit]):
        samples[name].append(item)
    return dict(samples)
