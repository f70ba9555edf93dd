"""The thesis's study: how the make-up of a true/false training set shapes accuracy and option bias."""

from functools import partial
from itertools import product
from typing import Annotated

from pydantic import Field

from ralfit.config import Config, resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.parameters import Data, Limit, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.pipeline import Pipeline, subject
from ralfit.flows.points import Seeds, seeded
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.flows.runner import Outcome, Runner, first_failure
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import part
from ralfit.tasks.study import set_file, study_evaluate, study_report, study_sets, study_train
from ralfit.thesis.mcq.sets import BASELINES, SETS, Parts, chosen_sets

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
) -> RunResult:
    """Fine-tune on sets of several sizes, answer ratios, labels and doublings. By default under three seeds."""
    config = resolve(recipe, options, model=model, data=data, limit=limit, seed=seed)
    seeds = seeds or [(config.seed + offset) % 2**31 for offset in range(REPEATS)]
    names, configs = chosen_sets(sets), seeded(config, seeds)
    graph = partial(_study, config=config, configs=configs, names=names)
    return record_run("mcq-study", config, rerun, graph, sets=names, seeds=seeds)


def study_inputs(runner: Runner, config: Config) -> tuple[Pipeline, Ref, Ref]:
    """What all seeds of a study share: the model's pipeline, every question, and uniform ranks."""
    main = Pipeline(runner, config.changed({"method.name": "lora-sft"}))
    questions = runner.require(main.dataset(split=False)).only(part(0, "test"))
    return main, questions, runner.require(main.ranks(questions, 0)).only(RANKS)


def _study(runner: Runner, config: Config, configs: list[Config], names: list[str]) -> RunResult:
    main, questions, ranks = study_inputs(runner, config)
    pipelines = {each.seed: Pipeline(runner, each) for each in configs}
    sets = {
        n: runner.require(each.call(study_sets, f"dataset-sets-seed{n}", questions=questions))
        for n, each in pipelines.items()
    }
    baselines = {
        f"baseline-{labels}": name for labels, name in BASELINES.items() if labels in {SETS[n].labels for n in names}
    }

    def run(seed: int, name: str) -> tuple[Outcome, Outcome | None]:
        call, policy = partial(pipelines[seed].call, model=main.model), None
        sides = {side: sets[seed].only(set_file(baselines.get(name, name), side)) for side in Parts._fields}
        if name in baselines:
            del sides["train"]
        else:
            policy = call(
                study_train, f"train-{name}-seed{seed}", items=sides["train"], questions=questions, ranks=ranks
            )
        return call(study_evaluate, f"evaluate-{name}-seed{seed}", policy=policy, sides=sides), policy

    cells = list(product(sets, [*baselines, *names]))
    done = dict(zip(cells, runner.each(lambda cell: run(*cell), cells), strict=True))
    rows = []
    for name in [*baselines, *names]:
        scores = {seed: done[seed, name][0] for seed in sets}
        row = ({}, None) if first_failure(scores) else (scores, done[configs[0].seed, name][1])
        rows += [(name, *row), (name.replace("baseline", "pride"), *row)] if name in baselines else [(name, *row)]
    if not any(scores for _, scores, _ in rows):
        raise runner.failure()
    title, notices = f"Multiple-choice study: {subject(config)}", sorted(runner.session.notices)
    return main.reported(
        main.call(study_report, "report", title=title, sets=sets[configs[0].seed], rows=rows, notices=notices)
    )
