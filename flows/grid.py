"""Runs the points of a comparison or a sweep through the same tasks as the main job, and reports on them together."""

import json
from collections.abc import Sequence
from typing import Any

from ralfit.config import Config
from ralfit.evaluation.plan import judged_aspects
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.points import Point
from ralfit.flows.runner import Runner, leaves
from ralfit.tasks.comparison import comparison
from ralfit.tasks.report import SUMMARY
from ralfit.tasks.stage import Scope


def run_grid(runner: Runner, config: Config, points: Sequence[Point], plot: bool) -> dict[str, Any]:
    """A point with a failed task is left out, and listed without metrics."""
    # Seed by seed, so that a run which is cut short has whole repeats in the store.
    pipelines = {
        (point.name, number): _pipeline(runner, point, number)
        for number in range(len(points[0].configs))
        for point in points
    }
    runs = dict(zip(pipelines, runner.each(_outputs, pipelines.values()), strict=True))
    for key, pipeline in pipelines.items():  # last, since a judge takes the model's place in memory
        for aspect in judged_aspects(pipeline.config):
            for side in ("base", "tuned"):
                for fold, tables in enumerate(runs[key][side]):
                    tables[f"judge-{aspect}"] = pipeline.judged(fold, side == "tuned", aspect)
    entries: list[dict[str, Any]] = []
    for point in points:
        own = [runs[point.name, number] for number in range(len(point.configs))]
        entry = {"name": point.name, "label": point.label, "against": point.against, "runs": own}
        entries.append(entry | ({} if all(each is not None for each in leaves(own)) else {"runs": []}))
    if not any(entry["runs"] for entry in entries):
        raise runner.failure()
    # As text, since the runner would take a setting of null for a failed input.
    settings = json.dumps([point.settings for point in points])
    scope = Scope(runner.session, config)
    ref = runner.call(comparison, scope, "report", entries=entries, settings=settings, plot=plot)
    return (ref.json(SUMMARY) if ref else {}) | {"report": ref and runner.relative(ref, "report.html")}


def _pipeline(runner: Runner, point: Point, number: int) -> Pipeline:
    config = point.configs[number]
    label = "-".join(filter(None, [point.label, f"seed{config.seed}" * (len(point.configs) > 1)]))
    return Pipeline(runner, config, label, point.variant)


def _outputs(pipeline: Pipeline) -> dict[str, Any]:
    each, folds = pipeline.runner.each, pipeline.folds()
    return {
        "seed": pipeline.config.seed,
        "dataset": pipeline.dataset(),
        "base": each(lambda fold: pipeline.scores(fold, tuned=False), folds),
        "policies": each(pipeline.policy, folds),
        "tuned": each(lambda fold: pipeline.scores(fold, tuned=True), folds),
    }
