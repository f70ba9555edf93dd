"""What the sides of a speed comparison share."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ralfit.api import Tuner
from ralfit.config import resolve
from ralfit.data.corpus import read_corpus
from ralfit.data.question import Question
from ralfit.engine.packing import Tree
from ralfit.model.loading import load_model, load_tokenizer, pick_device
from ralfit.process import keep_freed_memory

TRUTHFULQA = "truthfulqa/TruthfulQA.csv"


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

    @property
    def device(self) -> str:
        return pick_device(resolve("default", self.options).runtime)

    def count(self, on_cpu: int) -> int:
        """A GPU gets sixteen times the work."""
        return max(1, round(on_cpu * self.scale * (16 if self.device == "cuda" else 1)))

    def questions(self, on_cpu: int, file: str = TRUTHFULQA) -> list[Question]:
        options = {"data.source": str(self.data / file), "data.limit": self.count(on_cpu)}
        return read_corpus(resolve("default", options).data, self.seed).questions

    def tuner(self, options: dict[str, Any] | None = None) -> Tuner:
        return Tuner(self.model, "paper", self.options | (options or {}))

    def stock(self) -> tuple[Any, Any]:
        """The model and tokenizer as transformers gives them, on ralfit's device and in its precision."""
        config = self.tuner().config
        keep_freed_memory()  # a peer gets the allocator's tuning that ralfit gives itself
        return load_model(config.model, config.runtime), load_tokenizer(config.model)


Side = Callable[[Bench], Outcome]


class Workload(NamedTuple):
    ours: Side
    peers: dict[str, Side]
    agreement: Callable[[Any, Any], tuple[bool, str]]
    targets: tuple[float, float]  # CPU, GPU


def timed(work: Callable[[], Any]) -> Outcome:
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
    size = 8192 if table.is_cuda else 1536
    square = torch.ones(size, size, dtype=table.dtype, device=table.device)
    peak = 2 * size**3 / min(timed(lambda: square @ square).seconds for _ in range(20))
    return passes * 2 * (len(fed) * body + len(predicting) * table.numel()) / peak


def scores_agree(ours: Sequence[float], theirs: Sequence[float]) -> tuple[bool, str]:
    """lm_eval rounds a bfloat16 score to 8 bits, and each pass has rounding of its own."""
    gap = np.abs(np.subtract(ours, theirs))
    return bool((gap <= 1 + 0.03 * np.abs(ours)).all()), f"scores differ by {gap.mean():.2f} nats on average"


def catalog() -> dict[str, Workload]:
    from workloads import generation, probing, scoring, training

    return scoring.WORKLOADS | training.WORKLOADS | probing.WORKLOADS | generation.WORKLOADS


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
