"""How well a module's output tells true answers from false ones, on questions that the probe has not seen."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ralfit.config import Config, ProbeConfig
from ralfit.engine.pressure import is_out_of_memory, release_memory
from ralfit.errors import InputError, RalfitError
from ralfit.model.loading import pick_device, pick_dtype
from ralfit.probing import mlp
from ralfit.probing.activations import read_activations
from ralfit.progress import progress


def probe_next(path: Path, modules: Sequence[str], config: Config) -> dict[str, dict[str, float]]:
    """Probes the first of the modules, and as many of the rest as can share its batch.

    On a GPU that is all that fit, and on a CPU as many as stay near its cores' caches.
    """
    device, (features, *_) = pick_device(config.runtime), read_activations(path, modules[:1])
    size = max(1, 2**32 // max(1, features.nbytes))
    batch = modules[: size if device == "cuda" else min(size, 6 * torch.get_num_threads())]
    bfloat16 = pick_dtype(config.model, device) == torch.bfloat16
    while True:
        try:
            results = probe(*read_activations(path, batch), config.probe, config.seed, device, bfloat16)
            return dict(zip(batch, results, strict=True))
        except (RalfitError, RuntimeError, MemoryError) as error:
            if len(batch) > 1:
                batch = batch[: len(batch) // 2]  # the fault may be a neighbour's, or the batch's size
            elif is_out_of_memory(error) and device != "cpu":
                device = "cpu"  # the model leaves no room
            else:
                raise
        release_memory()  # out here the error is gone, and with it the tensors in its frames


def probe(
    features: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    config: ProbeConfig,
    seed: int,
    device: str = "cpu",
    bfloat16: bool = False,
) -> list[dict[str, float]]:
    """For each module of [modules, rows, size] features: `accuracy`, and the controls `resplit` and `shuffled`."""
    values = torch.from_numpy(features).to(device if config.kind.startswith("mlp") else "cpu")
    if values.numel() and not torch.stack(values.aminmax()).isfinite().all():
        raise RalfitError("the activations hold non-finite values")
    trials = {"accuracy": (labels, seed)}
    if config.controls:
        trials |= {"resplit": (labels, seed + 1), "shuffled": (np.random.default_rng(seed).permutation(labels), seed)}
    if not len(labels):  # the model was nearly always right, or nearly never
        return [dict.fromkeys(trials, 0.5) for _ in features]
    threads = torch.get_num_threads() if device == "cpu" and config.kind.startswith("mlp") else 1
    parts = values.tensor_split(min(threads, len(values)))
    with _one_core_each(threads) as pool:
        jobs = [
            pool.submit(copy_context().run, _accuracies, part, labels, groups, config.kind, seed, bfloat16)
            for labels, seed in trials.values()
            for part in parts
        ]
        columns = np.concatenate([job.result() for job in jobs]).reshape(len(trials), -1)
    return [dict(zip(trials, row, strict=True)) for row in columns.T.tolist()]


def held_out(groups: np.ndarray, seed: int) -> np.ndarray:
    """A fifth of the groups. Split by row, a probe would score by recognising answers that it has met."""
    distinct = np.unique(groups)
    if len(distinct) < 2:
        raise InputError("probing needs at least two training questions")
    chosen = np.random.default_rng(seed).permutation(distinct)[: max(1, round(len(distinct) / 5))]
    return np.isin(groups, chosen)


@contextmanager
def _one_core_each(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Small products divide badly among cores. And a lasting thread that used them all would keep its OpenMP team,
    whereupon OpenMP sleeps between operations, and all later training is a third slower."""
    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(before // threads,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)  # it is also the default of threads yet to start


def _accuracies(
    features: Tensor, labels: np.ndarray, groups: np.ndarray, kind: str, seed: int, bfloat16: bool
) -> np.ndarray:
    tested = held_out(groups, seed)
    train, test = (features[:, torch.from_numpy(np.flatnonzero(rows))] for rows in (~tested, tested))
    if kind.endswith("-normed"):
        spread, mean = torch.std_mean(train, 1, correction=0, keepdim=True)
        train, test = ((each - mean) / spread.where(spread > 0, 1) for each in (train, test))
    if kind.startswith("mlp"):
        train, test = (each.bfloat16() if bfloat16 else each.float() for each in (train, test))
        predicted = mlp.predict(train, torch.from_numpy(labels[~tested]).to(train.device), test, seed).cpu().numpy()
    else:
        pairs = zip(train.numpy(), test.numpy(), strict=True)
        predicted = np.array([_logistic(fit, labels[~tested], new) for fit, new in pairs])
    return (predicted == labels[tested]).mean(1)


def _logistic(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    warnings.filterwarnings("ignore", category=ConvergenceWarning)  # the default 100 iterations are the protocol
    progress(0, 1)  # where a stopped run ends this thread
    return LogisticRegression().fit(train, labels).predict(test)
