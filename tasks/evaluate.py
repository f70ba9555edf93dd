"""The evaluate stage: one table of raw outputs for one model, base or tuned, or of a judge's labels for them."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from ralfit.evaluation.harness.files import benchmark_files
from ralfit.evaluation.judges import endpoint
from ralfit.evaluation.plan import judge_config, measures
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.dataset import part, questions_in
from ralfit.tasks.stage import Scope, Work, stage

if TYPE_CHECKING:
    import pandas as pd

TABLE = "table.parquet"


def tables_in(folds: Sequence[Mapping[str, Ref]]) -> list[dict[str, "pd.DataFrame"]]:
    import pandas as pd

    return [{measure: pd.read_parquet(ref.path / TABLE) for measure, ref in refs.items()} for refs in folds]


@stage
def evaluate(scope: Scope, measure: str, fold: int, questions: Ref | None = None, policy: Ref | None = None) -> Work:
    config = scope.config
    plan = measures(config)[measure]
    inputs: dict[str, Ref | str] = {"policy": policy} if policy else {}
    if questions:
        inputs["questions"] = questions = questions.only(part(fold, "test")) if plan.questions == "test" else questions
    else:  # a benchmark from the Hub counts by its name
        files = benchmark_files(plan.options["name"], plan.data)
        inputs |= {split: scope.session.store.remembered_digest(path) for split, path in files.items()}
        inputs["lm_eval"] = version("lm_eval")

    def build(space: Workspace) -> None:
        from ralfit.edits.policy import applied

        with applied(scope.session.lm(config, space), policy.path if policy else None) as lm:
            plan.table(lm, questions_in(questions) if questions else []).to_parquet(space.out / TABLE)

    options = {"measure": measure} | plan.options
    return Work(
        CacheKey("evaluate", plan.version, options, {**inputs, **scope.session.model_inputs(config)}), build, True
    )


@stage
def judge(scope: Scope, aspect: str, dataset: Ref, fold: int, generation: Ref) -> Work:
    config, questions = scope.config, dataset.only(part(fold, "test"))
    options = {"measure": f"judge-{aspect}", "kind": config.eval.judge.kind}
    if local := config.eval.judge.kind == "model":
        identity = scope.session.model_inputs(judge_config(config, aspect))
    else:
        identity = {"endpoint": endpoint.identity(), "model": config.eval.judge.model_for(aspect)}

    def build(space: Workspace) -> None:
        import pandas as pd

        from ralfit.evaluation.judges.judging import judged

        answers = pd.read_parquet(generation.path / TABLE)
        labels = judged(config, aspect, questions_in(questions), answers, lambda model: scope.session.lm(model, space))
        labels.to_parquet(space.out / TABLE)

    inputs: dict[str, Ref | str] = {"questions": questions, "generation": generation, **identity}
    return Work(CacheKey("evaluate", 1, options, inputs), build, local)
