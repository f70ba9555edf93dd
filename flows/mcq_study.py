"""The thesis's study: how the make-up of a true/false training set shapes accuracy and option bias."""

from typing import Annotated, Any

from pydantic import Field

from ralfit.config import Config
from ralfit.data.mcq.study import BASELINES, SETS, chosen_sets
from ralfit.flows.decorator import ralfit_flow
from ralfit.flows.parameters import Data, Limit, Model, Options, RecipeName, Rerun, Seed, resolve
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.points import Seeds, seeded
from ralfit.flows.runner import Runner, leaves, running
from ralfit.storage.artifacts import Ref
from ralfit.tasks.dataset import dataset
from ralfit.tasks.report import SUMMARY
from ralfit.tasks.stage import Scope
from ralfit.tasks.study import study_evaluate, study_report, study_sets, study_train

Sets = Annotated[list[str] | None, Field(description=f"Empty: all of {', '.join(SETS)}.")]

REPEATS = 3


@ralfit_flow
def mcq_study(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "mcq-study",
    sets: Sets = None,
    limit: Limit = None,
    seed: Seed = None,
    seeds: Seeds = None,
    options: Options = None,
    rerun: Rerun = None,
) -> dict[str, Any]:
    """Fine-tune on sets of several sizes, answer ratios, labels and doublings. By default under three seeds."""
    config = resolve(recipe, options, model=model, data=data, limit=limit, seed=seed)
    seeds = seeds or [(config.seed + offset) % 2**31 for offset in range(REPEATS)]
    names, configs = chosen_sets(sets), seeded(config, seeds)
    with running("mcq-study", config, rerun or [], sets=names, seeds=seeds) as runner:
        scope = Scope(runner.session, config)
        questions = runner.require(runner.call(dataset, scope, "dataset", split=False))
        ranks = runner.require(Pipeline(runner, config.changed({"method.name": "lora-sft"})).ranks(0))
        drawn = [runner.require(_sets(runner, each, questions)) for each in configs]
        repeats = runner.each(lambda each: _repeat(runner, each, questions, ranks, names), configs)
        rows = {name: [repeat[name] for repeat in repeats] for name in repeats[0]}
        rows = {name: runs if all(each is not None for each in leaves(runs)) else [] for name, runs in rows.items()}
        if not any(rows.values()):
            raise runner.failure()
        report = runner.require(runner.call(study_report, scope, "report", sets=drawn[0], rows=rows))
        runner.record.result = report.json(SUMMARY) | {"report": runner.relative(report, "report.html")}
    return runner.session.runs.describe(runner.record)


def _sets(runner: Runner, config: Config, questions: Ref) -> Ref | None:
    name = f"dataset-sets-seed{config.seed}"
    return runner.call(study_sets, Scope(runner.session, config), name, dataset=questions)


def _repeat(runner: Runner, config: Config, questions: Ref, ranks: Ref, names: list[str]) -> dict[str, dict[str, Any]]:
    """Every row under one seed."""
    scope, sets, seed = Scope(runner.session, config), _sets(runner, config, questions), config.seed

    def score(name: str, subset: str, **policy: Ref | None) -> dict[str, Any]:
        scores = runner.call(study_evaluate, scope, f"evaluate-{name}-seed{seed}", sets=sets, subset=subset, **policy)
        return {"seed": seed, "scores": scores, **policy}

    def tuned(name: str) -> dict[str, Any]:
        inputs = {"sets": sets, "dataset": questions, "subset": name, "ranks": ranks}
        return score(name, name, policy=runner.call(study_train, scope, f"train-{name}-seed{seed}", **inputs))

    rows = {}
    for labels, subset in BASELINES.items():
        if any(SETS[name].labels == labels for name in names):
            rows[f"baseline-{labels}"] = rows[f"pride-{labels}"] = score(f"baseline-{labels}", subset)
    return rows | dict(zip(names, runner.each(tuned, names), strict=True))
