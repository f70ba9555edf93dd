"""What the sides of a speed comparison share."""

import os
import random
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from ralfit import process
from ralfit.api import Tuner
from ralfit.config import resolve
from ralfit.config.data import DataConfig
from ralfit.data.corpus import read_corpus
from ralfit.data.question import Question
from ralfit.engine.packing import Tree
from ralfit.model.loading import load_model, load_tokenizer, pick_device

TRUTHFULQA, SQUAD = "truthfulqa/TruthfulQA.csv", "passages/squad2_dev_half.json.gz"


class Outcome(NamedTuple):
    seconds: float
    peak_gib: float
    result: Any
    work: str = ""
    floor: float = 0  # seconds


@dataclass
class Bench:
    model: str
    data: Path
    scale: float
    seed: int
    options: dict[str, Any]
    random_weights: bool = False
    passages: str = SQUAD
    joined: int = 1  # passages in one, to make long ones
    eager: bool = False  # a peer's attention; in bfloat16 on a CPU that can be faster than the fused kernel

    @property
    def device(self) -> str:
        return pick_device(resolve("default", self.options).runtime)

    def count(self, on_cpu: int) -> int:
        """A GPU gets sixteen times the work."""
        return max(1, round(on_cpu * self.scale * (16 if self.device == "cuda" else 1)))

    def questions(self, on_cpu: int, file: str = TRUTHFULQA) -> list[Question]:
        options = {"data.source": str(self.data / file), "data.limit": self.count(on_cpu)}
        return read_corpus(resolve("default", options).data, self.seed).questions

    def about_passages(self, on_cpu: int) -> list[Question]:
        """Whole passages, each with its questions side by side."""
        passages = defaultdict(list)
        for question in _all_questions(self.data / self.passages):
            passages[question.context].append(question)
        chosen = random.Random(self.seed).sample(list(passages), len(passages))
        groups = [chosen[start : start + self.joined] for start in range(0, len(chosen), self.joined)]
        asked = [replace(each, context="\n\n".join(group)) for group in groups for each in passages[group[-1]]]
        return asked[: self.count(on_cpu)]

    def tuner(self, options: dict[str, Any] | None = None) -> Tuner:
        return Tuner(self.model, "paper", self.options | (options or {}))

    def stock(self) -> tuple[Any, Any]:
        """The model and tokenizer as transformers gives them, on ralfit's device and in its precision."""
        config = self.tuner().config
        model = load_model(config.model, config.runtime)
        if self.eager:
            model.set_attn_implementation("eager")
        return model, load_tokenizer(config.model)


Side = Callable[[Bench], Outcome]


class Peer(NamedTuple):
    name: str
    settings: dict[str, Side]
    targets: tuple[float, float]  # against its fastest setting: on a CPU, and on a GPU
    needs_text: bool = False  # it fails on the broken UTF-8 that random weights write
    runs_transformers: bool = True

    def sides(self, bench: Bench) -> dict[str, Side]:
        sides = {f"{self.name}, {setting}, fused": side for setting, side in self.settings.items()}
        if not (self.runs_transformers and bench.device == "cpu"):
            return {name.removesuffix(", fused"): side for name, side in sides.items()}
        return sides | {name.replace(", fused", ", eager"): partial(_eager, side) for name, side in sides.items()}


def _eager(side: Side, bench: Bench) -> Outcome:
    return side(replace(bench, eager=True))


class Workload(NamedTuple):
    ours: Side
    peers: list[Peer]
    agreement: Callable[[Any, Any], tuple[bool, str]]


def as_peer[T](side: Callable[..., T], *arguments: Any) -> T:
    """With the allocator's tuning that ralfit gives itself, also in the processes that the peer starts."""
    process.keep_freed_memory()
    thresholds = {"MALLOC_TRIM_THRESHOLD_": process.TRIM_BYTES, "MALLOC_MMAP_THRESHOLD_": process.MMAP_BYTES}
    with patch.dict(os.environ, {name: str(size) for name, size in thresholds.items()}):
        return side(*arguments)


def timed(work: Callable[[], Any]) -> Outcome:
    process.collect_cycles_seldom()  # as the commands do
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    start = _now()
    result = work()
    seconds = _now() - start
    on_gpu = torch.cuda.is_available() and torch.cuda.max_memory_allocated()
    return Outcome(seconds, (on_gpu or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024) / 2**30, result)


def floor(model: Any, trees: Sequence[Tree], passes: float = 1, head: bool = True) -> float:
    """Seconds for the weight products of the trees' distinct tokens, at this device's measured peak."""
    if model.config.is_encoder_decoder:  # an encoder shares nothing between prompts, so this count does not apply
        return 0
    fed, predicting = set(), set()
    for tree in trees:
        for branch in tree.branches:
            node = 0
            for at, token in enumerate(tree.prefix + (branch[:-1] if head else branch), 1):
                fed.add(node := hash((node, token)))
                if head and at >= len(tree.prefix):
                    predicting.add(node)
    table = model.get_output_embeddings().weight
    body = model.num_parameters(exclude_embeddings=True) - table.numel() * (not model.config.tie_word_embeddings)
    size = min(8192 if table.is_cuda else 1536, 4 * table.shape[1])
    square = torch.ones(size, size, dtype=table.dtype, device=table.device)
    peak = 2 * size**3 / min(timed(lambda: square @ square).seconds for _ in range(20))
    return passes * 2 * (len(fed) * body + len(predicting) * table.numel()) / peak


def scores_agree(ours: Sequence[float], theirs: Sequence[float]) -> tuple[bool, str]:
    """lm_eval rounds a bfloat16 score to 8 bits, and each pass has rounding of its own."""
    gap = np.abs(np.subtract(ours, theirs))
    return bool((gap <= 1 + 0.03 * np.abs(ours)).all()), f"scores differ by {gap.mean():.2f} nats on average"


def catalog() -> dict[str, Workload]:
    from workloads import generation, passage_training, probing, scoring, training, whole_job

    modules = (scoring, training, passage_training, probing, generation, whole_job)
    return {name: workload for module in modules for name, workload in module.WORKLOADS.items()}


@cache
def _all_questions(file: Path) -> list[Question]:
    return read_corpus(DataConfig(source=str(file))).questions


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
