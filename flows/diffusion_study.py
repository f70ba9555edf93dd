"""COND P-DIFF: can a diffusion model that has seen some conditions' adapters generate those of others?"""

from functools import partial

from ralfit.config import Config, resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.mcq_study import study_inputs
from ralfit.flows.parameters import Data, Limit, Model, Options, RecipeName, Rerun, Seed
from ralfit.flows.pipeline import Pipeline, subject
from ralfit.flows.points import Seeds, seeded
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.flows.runner import Outcome, Runner
from ralfit.storage.artifacts import Ref
from ralfit.tasks import diffusion
from ralfit.tasks.diffusion import CONDITIONS, TRAINED_ON
from ralfit.tasks.study import set_file
from ralfit.thesis.diffusion.rows import BASE, GENERATED, ROWS


@ralfit_flow
def diffusion_study(
    model: Model = None,
    data: Data = None,
    recipe: RecipeName = "diffusion-study",
    limit: Limit = None,
    seed: Seed = None,
    seeds: Seeds = None,
    options: Options = None,
    rerun: Rerun = None,
) -> RunResult:
    """Collect adapters, train a conditional diffusion model on their weights, and score the adapters it generates."""
    config = resolve(recipe, options, model=model, data=data, limit=limit, seed=seed)
    graph = partial(_study, config=config, configs=seeded(config, seeds or None))
    return record_run("diffusion-study", config, rerun, graph, seeds=seeds)


def _study(runner: Runner, config: Config, configs: list[Config]) -> RunResult:
    main, questions, ranks = study_inputs(runner, config)
    done = runner.each(lambda each: _one_seed(Pipeline(runner, each), main.model, questions, ranks), configs)
    seeds = {each.seed: parts for each, parts in zip(configs, done, strict=True)}
    title, notices = f"COND P-DIFF: {subject(config)}", sorted(runner.session.notices)
    result = main.reported(main.call(diffusion.report, "report", title=title, seeds=seeds, notices=notices))
    listed, generated, _ = done[0]
    folders = [runner.require(generated).path / GENERATED / name for name in listed.json(CONDITIONS)]
    return result | RunResult(adapters=list(map(main.store.relative, folders)))


def _one_seed(
    pipeline: Pipeline, model: Outcome, questions: Ref, ranks: Ref
) -> tuple[Ref, Outcome, dict[str, Outcome]]:
    """The conditions, the generated adapters, and each row's scores."""
    runner, call, end = pipeline.runner, pipeline.call, f"-seed{pipeline.config.seed}"
    sets = runner.require(call(diffusion.conditions, f"dataset-conditions{end}", questions=questions))
    conditions = sets.json(CONDITIONS)
    train, tests = ({name: sets.only(set_file(name, side)) for name in conditions} for side in ("train", "test"))
    calls = {f"collect-{name}{end}": {"model": model, "items": train[name], "ranks": ranks} for name in conditions}
    trained = dict(
        zip(conditions, runner.map(diffusion.collect, pipeline.config, calls, task=f"collect{end}"), strict=True)
    )
    described = {name: (facts["description"], train[name]) for name, facts in conditions.items()}
    embeddings = call(diffusion.embed, f"embed{end}", model=model, described=described)
    # Neither network is handed the adapter of a held-out condition.
    seen = {name: adapter for name, adapter in trained.items() if not conditions[name]["held_out"]}
    learnt = {
        "autoencoder": call(diffusion.autoencoder, f"train-autoencoder{end}", seen=seen),
        "embeddings": embeddings,
    }
    learnt["denoiser"] = call(diffusion.denoiser, f"train-denoiser{end}", seen=seen, **learnt)
    generated = call(
        diffusion.generate, f"generate{end}", trained=trained, seen=[*seen], questions=sets.only(TRAINED_ON), **learnt
    )

    def scores(row: str) -> Outcome:
        adapters = None if row == BASE else generated
        return call(diffusion.evaluate, f"evaluate-{row}{end}", model=model, adapters=adapters, row=row, tests=tests)

    return sets.only(CONDITIONS), generated, dict(zip(ROWS, runner.each(scores, ROWS), strict=True))
