"""The sample stage."""

from ralfit.data.own_answer import OwnAnswer, worth_probing
from ralfit.data.parquet import read_rows, write_rows
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.dataset import questions_in

ANSWERS = "answers.parquet"


def answers_in(ref: Ref | None) -> list[OwnAnswer]:
    return read_rows(ref.path / ANSWERS, OwnAnswer) if ref else []


@stage("sample", 2, "data.decline", "eval.generate_tokens", needs_device=True)
def sample(call: Call, model: Ref, questions: Ref, for_probes: bool) -> None:
    """The base model's own answers, each graded right, wrong or declined."""
    from ralfit.training.sampling import sample

    asked = worth_probing(questions_in(questions)) if for_probes else questions_in(questions)
    write_rows(call.out / ANSWERS, OwnAnswer, sample(call.load(model), asked, call.config))
