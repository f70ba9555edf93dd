"""The evaluate stage: one table of raw outputs for one model, base or tuned, or of a judge's labels for them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.dataset import questions_in

if TYPE_CHECKING:
    from ralfit.evaluation.summary import Scores

TABLE = "table.parquet"


class StoredScores(NamedTuple):
    questions: Ref  # the test questions of all folds
    base: Sequence[Mapping[str, Ref]]  # per fold, by measure
    tuned: Sequence[Mapping[str, Ref]]

    def read(self) -> "Scores":
        from pandas import read_parquet

        from ralfit.evaluation.summary import Scores

        base, tuned = (
            [{name: read_parquet(ref.path / TABLE) for name, ref in tables.items()} for tables in side]
            for side in (self.base, self.tuned)
        )
        return Scores(questions_in(self.questions), base, tuned)


@stage("evaluate", 1, needs_device=True)
def evaluate(call: Call, model: Ref, policy: Ref | None, measure: Outside, questions: Ref | Outside) -> None:
    """Runs the model and keeps its raw outputs. Metrics are computed from them later."""
    from ralfit.edits.policy import applied

    with applied(call.load(model), policy.path if policy else None) as lm:
        table = measure.value.run(lm, questions_in(questions) if isinstance(questions, Ref) else [], call.config)
    table.to_parquet(call.out / TABLE)


@stage("evaluate", 1, "eval.judge.kind")
def judge(
    call: Call, model: Ref | None, endpoint: tuple[str, str] | None, aspect: str, questions: Ref, generation: Ref
) -> None:
    """A judge's label for each written answer. It is a `model` run here, or is behind an `endpoint`."""
    from pandas import read_parquet

    from ralfit.evaluation.judges.judging import judged

    answers = read_parquet(generation.path / TABLE)
    labels = judged(call.config, aspect, questions_in(questions), answers, partial(call.load, model) if model else None)
    labels.to_parquet(call.out / TABLE)
