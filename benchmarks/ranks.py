"""Does it matter where a small rank budget goes? Trains one adapter for each allocation, and grades what it writes.

    python benchmarks/ranks.py --data DATA_FOLDER --out runs.jsonl [--only probed uniform] [--seeds 42 43 44]

Each adapter gets one pass of the default recipe's warm-up, on SQuAD's answerable questions and their retrieval misses.
Its learning rate (under the first seed) and its readiness to decline are chosen on validation. Finished runs are kept
in --out, and are not repeated.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from models import SMALL
from peft import EvaConfig, get_peft_model_state_dict, initialize_lora_eva_weights
from scipy.stats import ttest_1samp

from ralfit.api import Tuner
from ralfit.data.question import Question
from ralfit.edits.lora import attached, lora_config, new_lora
from ralfit.engine.core import Tap
from ralfit.methods.adalora import pruning
from ralfit.methods.job import Job
from ralfit.model.discovery import survey
from ralfit.model.preparation import with_misses
from ralfit.probing.allocation import allocate
from ralfit.probing.probes import probe
from ralfit.training.balance import choose_balance, decline_margins, grades_if_answered
from ralfit.training.batches import make_batches
from ralfit.training.replies import warm_up_terms
from ralfit.training.trainer import Trainable, train, trainable

SIZES = {"train": 800, "validation": 240, "test": 400}  # answerable questions, before the misses
TIGHT, PROBED = 2, 400
OURS = "probed"
ALLOCATIONS = (
    *(OURS, "uniform", "shuffled", "pooled", "every-matrix", "eva", "adalora"),
    *("uniform-8", "every-matrix-3", "uniform-8-every-layer"),
)


class Study:
    def __init__(self, model: str, data: Path) -> None:
        self.tuner = Tuner(model, options={"data.misses": 0, "allocate.targets": "od"})
        self.lm, self.modules = self.tuner.lm, survey(self.tuner.lm.engine.model)
        config = self.tuner.config.changed({"data.misses": 0.3})
        split = self.tuner.split(data / "passages/squad2_dev_half.json.gz")._asdict()
        self.parts = {name: with_misses(_some(split[name], size), config) for name, size in SIZES.items()}

    @cached_property
    def accuracies(self) -> dict[str, float]:
        return self.tuner.probe(self.parts["train"])

    @cached_property
    def pooled_accuracies(self) -> dict[str, float]:
        """Of probes on the mean over an answer's tokens, less what the same probe gets on shuffled labels."""
        lm, asked = self.lm, self.parts["train"][:PROBED]
        graded = list(zip(asked, self.tuner.sample(asked), strict=True))
        sides = [[pair for pair in graded if pair[1].grade == grade] for grade in ("right", "wrong")]
        graded = [pair for both in zip(*sides, strict=False) for pair in both]
        graded.sort(key=lambda pair: pair[0].context)
        trees = lm.encoder.trees([lm.encoder.render(q, own.style, [own.response]) for q, own in graded])
        taps, lengths = [Tap(site.output) for site in self.modules.sites], [len(each.branches[0]) for each in trees]
        windows = list(lm.engine.activations(trees, taps, every_token=True))
        by_token = (torch.cat([window[tap] for window in windows]) for tap in taps)
        features = np.stack([torch.stack([part.mean(0) for part in each.split(lengths)]).numpy() for each in by_token])
        labels, groups = np.array([own.grade == "right" for _, own in graded]), np.array([q.group for q, _ in graded])
        results = probe(features, labels, groups, self.tuner.config.probe, self.tuner.config.seed)
        return {
            site.name: each["accuracy"] - max(0, each["shuffled"] - 0.5)
            for site, each in zip(self.modules.sites, results, strict=True)
        }

    def ranks(self, name: str, seed: int) -> dict[str, int]:
        rank = next((int(part) for part in name.split("-") if part.isdigit()), TIGHT)
        changes = {"mean_rank": rank} | ({"skip_lowest": 0} if name.endswith("every-layer") else {})
        options = self.tuner.config.changed({"allocate": changes}).allocate
        if name.startswith("every-matrix"):
            ranks = allocate(self.modules, None, options.model_copy(update={"targets": "all"}))
            return ranks if rank != TIGHT else self._best_modules(ranks, self._size(self.ranks("uniform", seed)))
        found = self.pooled_accuracies if name == "pooled" else self.accuracies if name in (OURS, "shuffled") else None
        return allocate(self.modules, found, options, seed if name == "shuffled" else None)

    def _best_modules(self, allowed: dict[str, int], parameters: int) -> dict[str, int]:
        """Rank 1 on every matrix of the best probed modules, as far as the parameters go."""
        ranks: dict[str, int] = {}
        for site in sorted(self.modules.sites, key=lambda site: -self.accuracies[site.name]):
            more = ranks | {name: 1 for name in site.shapes if name in allowed}
            ranks = more if self._size(more) <= parameters else ranks
        return ranks

    def _size(self, ranks: dict[str, int]) -> int:
        return sum(
            ranks.get(name, 0) * sum(shape) for site in self.modules.sites for name, shape in site.shapes.items()
        )

    @contextmanager
    def adapter(self, name: str, job: Job) -> Iterator[tuple[Trainable, int]]:
        """What is trained, and how many parameters are kept."""
        model, scale, seed = self.lm.engine.model, job.config.train.lora_scale, job.config.seed
        if name == "adalora":
            with pruning(job) as pruner:
                yield pruner, self._size(job.ranks)
        elif name == "eva":
            config = lora_config(model, job.ranks, scale)
            config.init_lora_weights, config.eva_config = "eva", EvaConfig()
            config.rank_pattern, config.alpha_pattern = {}, {}
            prompts = self.lm.encoder.prompts([self.lm.encoder.render(each, "chat") for each in job.train[::50]])
            with attached(model, config, seed) as eva:
                batches = [{"input_ids": torch.tensor([each], device=model.device)} for each in prompts]
                initialize_lora_eva_weights(eva, batches, show_progress_bar=False)
                eva.eval()
                yield Trainable(trainable(model)), sum(map(torch.numel, get_peft_model_state_dict(eva).values()))
        else:
            with new_lora(model, job.ranks, scale, 0, seed):
                yield Trainable(trainable(model)), self._size(job.ranks)

    def run(self, name: str, rate: float, seed: int) -> dict[str, Any]:
        lm, config = self.lm, self.tuner.config.changed({"seed": seed})
        batches = make_batches(self.parts["train"], [], config, vary=False)
        steps = [warm_up_terms(lm, batch.questions, {}, {}, config) for batch in batches]
        config = config.changed({"train": {"batch_size": 1, "epochs": 1, "learning_rate": rate}})
        job = Job(lm, config, self.parts["train"], (), Path(), self.ranks(name, seed))
        with self.adapter(name, job) as (trained, parameters):
            started = time.process_time()
            train(lm.engine, trained, steps, config)
            result = {"parameters": parameters, "seconds": time.process_time() - started}
            found = {
                side: (decline_margins(lm, self.parts[side], config), grades_if_answered(lm, self.parts[side], config))
                for side in ("validation", "test")
            }
        margins, grades = found["validation"]
        shift = choose_balance(margins, grades, grades, price=1).shift
        for side, (margins, grades) in found.items():
            result[side] = np.where(margins + shift < 0, [(x == "right") - (x == "wrong") for x in grades], 0).tolist()
        return {"name": name, "rate": rate, "seed": seed} | result


def _some(questions: Sequence[Question], count: int) -> list[Question]:
    """Answerable ones, in whole passages."""
    answerable = sorted((each for each in questions if each.answerable), key=lambda each: each.context[::-1])
    return answerable[:count]


def table(runs: pd.DataFrame, seeds: list[int]) -> str:
    """Right less wrong on the test questions. An interval counts the noise of the questions and of the seeds."""
    lines = [
        "| Allocation | Parameters | Rate | Training, CPU s | Right less wrong, by seed | Mean | `probed` minus it |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    chosen = {name: _at_best_rate(rows, seeds) for name, rows in runs.groupby("name", sort=False)}
    values = {name: 100 * np.array(rows["test"].tolist()) for name, rows in chosen.items()}
    for name, rows in chosen.items():
        lead = ""
        if name != OURS and len(rows) == len(values.get(OURS, ())) > 1:
            change = values[OURS] - values[name]
            half = math.hypot(*(np.ptp(ttest_1samp(change.mean(axis), 0).confidence_interval()) / 2 for axis in (0, 1)))
            lead = f"{change.mean():+.1f} ({change.mean() - half:+.1f} to {change.mean() + half:+.1f})"
        by_seed = ", ".join(f"{each:.1f}" for each in values[name].mean(1))
        costs = f"{rows['parameters'].mean():,.0f} | {rows['rate'].iloc[0]:g} | {rows['seconds'].median():.0f}"
        lines.append(f"| `{name}` | {costs} | {by_seed} | {values[name].mean():.1f} | {lead} |")
    return "\n".join(lines)


def _at_best_rate(rows: pd.DataFrame, seeds: list[int]) -> pd.DataFrame:
    first = rows[rows["seed"] == seeds[0]]
    rate = first["rate"][first["validation"].map(np.mean).idxmax()]
    return rows[(rows["rate"] == rate) & rows["seed"].isin(seeds)].sort_values("seed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with passages/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--only", nargs="+", choices=ALLOCATIONS, default=ALLOCATIONS)
    parser.add_argument("--rates", type=float, nargs="+", default=[2e-3, 6e-3])
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    args = parser.parse_args()
    study = Study(args.model, args.data)
    args.out.touch()

    def runs() -> list[dict[str, Any]]:
        return list(map(json.loads, args.out.read_text().splitlines()))

    def run(name: str, rate: float, seed: int) -> None:
        if (name, rate, seed) not in {(each["name"], each["rate"], each["seed"]) for each in runs()}:
            result = study.run(name, rate, seed)
            with args.out.open("a") as file:
                file.write(json.dumps(result) + "\n")

    for name in args.only:
        for rate in args.rates:
            run(name, rate, args.seeds[0])
    for seed in args.seeds[1:]:
        for name in args.only:
            rows = pd.DataFrame(each for each in runs() if each["name"] == name)
            run(name, float(_at_best_rate(rows, args.seeds)["rate"].iloc[0]), seed)
    print(table(pd.DataFrame(runs()), args.seeds))


if __name__ == "__main__":
    main()
