"""Runs the points of a comparison or a sweep through the same tasks as the main job, and reports on them together."""

from collections.abc import Sequence

from ralfit.config import Config
from ralfit.evaluation.judges.judging import ANSWERS
from ralfit.evaluation.results import Row, RunResult
from ralfit.flows.pipeline import Pipeline, stored_scores, subject
from ralfit.flows.points import Point
from ralfit.flows.runner import Runner, first_failure
from ralfit.tasks.comparison import StoredEntry, comparison


def run_grid(runner: Runner, config: Config, points: Sequence[Point], plot: bool) -> RunResult:
    """A point with a failed task is listed without metrics."""
    # Seed by seed, so that a run which is cut short has whole repeats in the store.
    pipelines = [
        (point, Pipeline(runner, each, f"{point.label}-seed{each.seed}" if len(point.configs) > 1 else point.label))
        for configs in zip(*(point.configs for point in points), strict=True)
        for point, each in zip(points, configs, strict=True)
    ]
    runs = runner.each(lambda each: (*each, data := each[1].dataset(), each[1].folds(data)), pipelines)
    for aspect in ANSWERS:
        for _, pipeline, data, folds in runs:
            if aspect in pipeline.config.eval.judge.aspects:
                pipeline.add_labels(data, folds, aspect)
    entries = []
    for point in points:
        own = [run[1:] for run in runs if run[0] is point]
        seeds = {pipeline.config.seed: stored_scores(data, folds) for pipeline, data, folds in own}
        seeds = {} if first_failure(seeds) else seeds
        entries.append(StoredEntry(Row(name=point.name, settings=point.settings), point.against, seeds))
    if not any(entry.seeds for entry in entries):
        raise runner.failure()
    varied, main = points[0].settings, pipelines[0][1]
    several = {"model.name": "several models", "data.source": "several data sets"}
    named = config.changed({key: words for key, words in several.items() if key in varied})
    title = f"{'Sweep' if plot else 'Comparison'}: {subject(named)}"
    return main.reported(
        main.call(
            comparison,
            "report",
            title=title,
            entries=entries,
            axis=next(iter(varied)) if plot else None,
            notices=sorted(runner.session.notices),
        )
    )
