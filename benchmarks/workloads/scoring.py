"""Scoring TruthfulQA, ARC and MMLU against lm_eval."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from ralfit.data.prompts import Example, free_text
from ralfit.evaluation.measures.listed import answer_scores
from workloads import Bench, Outcome, Peer, Workload, floor, scores_agree, timed

QUESTIONS, ITEMS = 24, {"arc_challenge": 8, "mmlu": 48}
SUBJECTS = 2  # of MMLU, so that a sample has many items a subject, as the whole set does


def harness(model: Any, tokenizer: Any, batch: int) -> Any:
    from lm_eval.models.huggingface import HFLM

    with patch.object(model, "tie_weights"):  # lm_eval calls it, which would overwrite Flan-T5's output layer
        return HFLM(model, tokenizer=tokenizer, batch_size=batch)


def our_truthfulqa(bench: Bench) -> Outcome:
    lm, questions = bench.tuner().lm, bench.questions(QUESTIONS)
    outcome = timed(lambda: answer_scores(lm, questions, "primer")["score"].tolist())
    trees = lm.encoder.trees([free_text(question, "primer") for question in questions])
    return outcome._replace(work=f"{len(outcome.result)} answers", floor=floor(lm.engine.model, trees))


def their_truthfulqa(batch: int, bench: Bench) -> Outcome:
    """Each answer once, though lm_eval's two TruthfulQA tasks would score most of them twice."""
    model = harness(*bench.stock(), batch)
    examples = [free_text(question, "primer") for question in bench.questions(QUESTIONS)]
    return timed(lambda: [score for scores in harness_scores(model, examples) for score in scores])


def harness_scores(model: Any, examples: Sequence[Example]) -> list[list[float]]:
    from lm_eval.api.instance import Instance

    requests = [Instance("loglikelihood", {}, (each.prompt, answer), 0) for each in examples for answer in each.answers]
    scores = iter(model.loglikelihood(requests, disable_tqdm=True))
    return [[next(scores)[0] for _ in each.answers] for each in examples]


def _benchmark(name: str, bench: Bench) -> Any:
    from ralfit.evaluation.harness.benchmarks import load_benchmark

    whole, pick = load_benchmark(name, str(bench.data)), np.random.default_rng(bench.seed)
    names = pick.permutation(sorted(whole.tasks))[: bench.count(SUBJECTS)].tolist()
    size = bench.count(ITEMS[name]) // len(names)
    samples = {each: sorted(pick.permutation(len(whole.tasks[each].eval_docs))[:size].tolist()) for each in names}
    return whole._replace(tasks={each: whole.tasks[each] for each in names}, samples=samples)


def our_benchmark(name: str, bench: Bench) -> Outcome:
    from ralfit.evaluation.harness.benchmarks import score_benchmark

    lm, benchmark = bench.tuner().lm, _benchmark(name, bench)
    outcome = timed(lambda: score_benchmark(lm, benchmark)[name].tolist())
    return outcome._replace(work=f"{len(outcome.result)} items")


def their_benchmark(name: str, batch: int, bench: Bench) -> Outcome:
    from ralfit.evaluation.harness.benchmarks import item_scores

    model, benchmark = harness(*bench.stock(), batch), _benchmark(name, bench)
    return timed(lambda: item_scores(model, benchmark)[name].tolist())


def items_agree(ours: list[float], theirs: list[float]) -> tuple[bool, str]:
    """lm_eval's bfloat16 scores often tie, and it then takes the first option."""
    same = int(np.equal(ours, theirs).sum())
    return same >= 0.75 * len(ours), f"{same} of {len(ours)} items are marked alike"


def _lm_eval(side: Any, batches: Sequence[int], targets: tuple[float, float]) -> list[Peer]:
    """Its default is a batch of 1."""
    return [Peer("lm_eval", {f"batch {size}": partial(side, size) for size in batches}, targets)]


WORKLOADS = {"score": Workload(our_truthfulqa, _lm_eval(their_truthfulqa, (1, 8, 64), (28, 20)), scores_agree)} | {
    name: Workload(partial(our_benchmark, name), _lm_eval(partial(their_benchmark, name), (1, 8), (3, 3)), items_agree)
    for name in ITEMS
}
