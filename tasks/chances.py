"""The stage that fits a tuned model's probe, for `ralfit ask` and `ralfit eval`."""

from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.dataset import questions_in


@stage("probe", 1, "seed", "data.decline", "eval.generate_tokens", "eval.chance_questions", needs_device=True)
def chances(call: Call, model: Ref, policy: Ref, train: Ref, validation: Ref) -> None:
    """What gives each of the tuned model's answers its chance of being right."""
    from ralfit.training.chances import fit_chances

    questions = questions_in(train), questions_in(validation)
    fit_chances(call.load(model), policy.path, *questions, call.config).write(call.out)
