"""Runs the points of a comparison or a sweep through the same tasks as the main job, and reports on them together."""

import json
from collections.abc import Sequence
from typing import Any

from ralfit.config import Config
from ralfit.evaluation.plan import ASPECTS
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
    runs = dict(zip(pipelines, runner.each(Pipeline.outputs, pipelines.values()), strict=True))
    for aspect in ASPECTS:
        for key, pipeline in pipelines.items():
            pipeline.add_labels(runs[key], aspect)
    entries: list[dict[str, Any]] = []
    for point in points:
        own = [runs[point.name, number] | {"seed": each.seed} for number, each in enumerate(point.configs)]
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
