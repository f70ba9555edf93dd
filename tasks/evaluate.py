"""The evaluate stage: one table of raw outputs for one model, base or tuned, or of a judge's labels for them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ralfit.model.provenance import trained_links
from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.dataset import RULES, part, questions_in

if TYPE_CHECKING:
    from ralfit.evaluation.scores import Scores

TABLE = "table.parquet"


class StoredScores(NamedTuple):
    dataset: Ref
    policies: Sequence[Ref]  # one a fold
    base: Sequence[Mapping[str, Ref]]  # per fold, by measure
    tuned: Sequence[Mapping[str, Ref]]

    def read(self) -> "Scores":
        from pandas import read_parquet

        from ralfit.evaluation.scores import Scores

        base, tuned = (
            [{name: read_parquet(ref.path / TABLE) for name, ref in tables.items()} for tables in side]
            for side in (self.base, self.tuned)
        )
        tested = [questions_in(self.dataset.only(part(fold, "test"))) for fold in range(len(base))]
        rules = {each.id: rule for rule, fold in zip(self.dataset.json(RULES), tested, strict=True) for each in fold}
        trained = trained_links(*(ref.path for ref in self.policies))
        return Scores([each for fold in tested for each in fold], base, tuned, rules, trained)


@stage("evaluate", 1, needs_device=True)
def evaluate(call: Call, model: Ref, policy: Ref | None, measure: Outside, questions: Ref | Outside) -> None:
    """Runs the model and keeps its raw outputs. Metrics are computed from them later."""
    from ralfit.edits.policy import applied

    with applied(call.load(model), policy.path if policy else None) as lm:
        table = measure.value.table(lm, questions_in(questions) if isinstance(questions, Ref) else [], call.config)
    table.to_parquet(call.out / TABLE)


@stage("evaluate", 2, "eval.judge.kind")
def judge(
    call: Call,
    model: Ref | None,
    endpoint: tuple[str, str] | None,
    aspect: str,
    questions: Ref,
    answers: Ref,
    fitted: Outside | None = None,
) -> None:
    """A judge's label for each written answer. It is a `model` run here, is `fitted`, or is behind an `endpoint`."""
    from pandas import read_parquet

    from ralfit.evaluation.judges.judging import judged

    table = read_parquet(answers.path / TABLE)
    labels = judged(call.config, aspect, questions_in(questions), table, partial(call.load, model) if model else None)
    labels.to_parquet(call.out / TABLE)
