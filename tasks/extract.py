"""The extract stage: which modules the model has, and what each one outputs."""

from ralfit.model.sites import ModuleMap
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage

MODULES, ACTIVATIONS = "modules.json", "activations.parquet"


def survey_in(modules: Ref) -> ModuleMap:
    return ModuleMap.model_validate(modules.json(MODULES))


@stage
def modules(scope: Scope) -> Work:
    def build(space: Workspace) -> None:
        from ralfit.model.discovery import survey
        from ralfit.model.loading import skeleton

        (space.out / MODULES).write_text(survey(skeleton(scope.config.model)).model_dump_json())

    return Work(CacheKey("extract", 1, {}, {"model": scope.session.identity(scope.config)}), build)


@stage
def extract(scope: Scope, dataset: Ref, modules: Ref, fold: int) -> Work:
    config, questions = scope.config, dataset.only(part(fold, "train"))
    style = config.train.probe_prompt

    def build(space: Workspace) -> None:
        from ralfit.probing.activations import extract

        lm, sites = scope.session.lm(config, space), survey_in(modules).sites
        extract(lm, questions_in(questions), sites, style, config.probe.answers, space.out / ACTIVATIONS)

    inputs: dict[str, Ref | str] = {"questions": questions, "modules": modules, **scope.session.model_inputs(config)}
    return Work(CacheKey("extract", 1, {"prompt": style, "answers": config.probe.answers}, inputs), build, True)
