"""The evaluate stage: one table of raw outputs for one model, base or tuned."""

from importlib import import_module
from pathlib import Path

from ralfit.storage.artifacts import Recipe, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage

from ralfit.evaluation.plan import measures

TABLE = "table.parquet"


@stage
def evaluate(scope: Scope, measure: str, questions: Ref, fold: int, policy: Ref | None = None) -> Work:
    config = scope.config
    plan = measures(config)[measure]
    inputs = {"questions": questions.only(part(fold, "test")) if plan.questions == "test" else questions}
    folder: Path | None = policy and policy.path
    if policy:
        inputs["policy"] = policy

    def build(space: Workspace) -> None:
        from ralfit.edits.policy import applied

        file, function = plan.function.split(".")
        run = getattr(import_module(f"ralfit.evaluation.{file}"), function)
        with applied(scope.session.respondent(config, space), folder) as respondent:
            run(respondent, questions_in(inputs["questions"]), **plan.options).to_parquet(space.out / TABLE)

    options = {"measure": measure} | plan.options
    return Work(
        Recipe("evaluate", plan.version, options, {**inputs, **scope.session.model_inputs(config)}), build, True
    )
