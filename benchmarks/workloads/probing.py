"""Extraction against hooks on length-sorted batches, and the MLP probes against scikit-learn on all cores."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ralfit.config import resolve
from ralfit.data.prompts import Example, free_text
from ralfit.model.discovery import survey
from ralfit.probing.activations import extract, read_activations, write_activations
from ralfit.probing.probes import held_out, probe_next
from workloads import Bench, Outcome, Peer, Workload, floor, timed

EXTRACTED, PROBED = 96, 326


def _examples(bench: Bench) -> list[Example]:
    sizes = [(each, min(len(each.true), len(each.false))) for each in bench.questions(EXTRACTED)]
    return [free_text(each, "qa", answers=each.true[:size] + each.false[:size]) for each, size in sizes]


def _extracted(bench: Bench, count: int, answers: int) -> tuple[Outcome, Any]:
    lm, questions = bench.tuner().lm, bench.questions(count)
    sites = survey(lm.engine.model).sites
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "activations.parquet"
        outcome = timed(lambda: extract(lm, questions, resolve("paper", {"probe.answers": answers}), path))
        return outcome._replace(result=read_activations(path, [site.name for site in sites])), lm


def our_extraction(bench: Bench) -> Outcome:
    outcome, lm = _extracted(bench, EXTRACTED, 100)
    features = outcome.result[0]
    least = floor(lm.engine.model, lm.encoder.trees(_examples(bench)), head=False)
    return outcome._replace(result=features[::8], work=f"{features.shape[1]} answers", floor=least)


def hooks(batch: int, bench: Bench) -> Outcome:
    model, tokenizer = bench.stock()
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = [example.prompt + answer for example in _examples(bench) for answer in example.answers]
    kept: list[list[torch.Tensor]] = []
    last: list[Any] = []
    for site in survey(model).sites:
        kept.append([])
        model.get_submodule(site.output).register_forward_hook(
            lambda _, inputs, output, into=kept[-1]: into.append(output[last[0], last[1]].float().cpu())
        )

    @torch.no_grad()
    def run() -> np.ndarray:
        order = np.argsort([len(tokens) for tokens in tokenizer(texts)["input_ids"]])
        for start in range(0, len(texts), batch):
            chosen = [texts[at] for at in order[start : start + batch]]
            inputs = tokenizer(chosen, padding=True, padding_side="right", return_tensors="pt").to(model.device)
            last[:] = torch.arange(len(chosen)), inputs["attention_mask"].sum(1) - 1
            model.base_model(**inputs, use_cache=False)
        return torch.stack([torch.cat(parts) for parts in kept]).numpy()[::8, np.argsort(order)]

    return timed(run)


def activations_agree(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    error = np.median(np.linalg.norm(ours - theirs, axis=2) / np.linalg.norm(theirs, axis=2))
    return error < 0.05, f"median relative difference {error:.3f}"


def our_probes(bench: Bench) -> Outcome:
    features, labels, groups = _extracted(bench, PROBED, 1)[0].result
    sizes, config = (
        {f"m{n}": features.shape[2] for n in range(len(features))},
        bench.tuner({"probe.controls": False, "seed": 0}).config,
    )

    def run() -> list[float]:
        results: dict[str, dict[str, float]] = {}
        while waiting := [name for name in sizes if name not in results]:
            results |= probe_next(path, waiting, config)
        return [each["accuracy"] for each in results.values()]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "activations.parquet"
        write_activations(
            path, pa.table({"label": labels, "group": groups, "probed": [True] * len(labels)}), sizes, [list(features)]
        )
        outcome = timed(run)
    return outcome._replace(work=" x ".join(map(str, features.shape)))


def _scikit_probe(features: np.ndarray, labels: np.ndarray, tested: np.ndarray, seed: int) -> float:
    import warnings

    from sklearn.neural_network import MLPClassifier

    with warnings.catch_warnings(action="ignore"):
        fitted = MLPClassifier(random_state=seed).fit(features[~tested], labels[~tested])
    return fitted.score(features[tested], labels[tested])


def scikit_learn(bench: Bench) -> Outcome:
    from joblib import Parallel, delayed

    features, labels, groups = _extracted(bench, PROBED, 1)[0].result
    tested = held_out(groups, 0)
    with Parallel(n_jobs=-1) as pool:

        def run(seed: int) -> list[float]:
            return pool(delayed(_scikit_probe)(module, labels, tested, seed) for module in features)

        other_seed = run(1)  # which also starts the workers before the clock does
        outcome = timed(lambda: run(0))
    return outcome._replace(result=(outcome.result, other_seed))


def accuracies_agree(ours: list[float], theirs: tuple[list[float], list[float]]) -> tuple[bool, str]:
    gap, spread = np.abs(np.subtract(ours, theirs)).mean(), np.abs(np.subtract(*theirs)).mean()
    return gap <= 1.5 * spread, f"accuracies differ by {gap:.3f}; between its own seeds, {spread:.3f}"


HOOKS = Peer("hooks", {f"batch {size}": partial(hooks, size) for size in (32, 128)}, (2, 2))
SCIKIT_LEARN = Peer("scikit-learn", {"all cores": scikit_learn}, (2, 30), runs_transformers=False)
WORKLOADS = {
    "extract": Workload(our_extraction, [HOOKS], activations_agree),
    "probes": Workload(our_probes, [SCIKIT_LEARN], accuracies_agree),
}
