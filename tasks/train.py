"""The train stage: the reference passes that all methods share, and one step of a method."""

from collections.abc import Mapping, Sequence

from ralfit.config.methods import MethodName
from ralfit.data.own_answer import with_false_answers
from ralfit.methods.own_data import own_questions, own_source
from ralfit.methods.table import steps
from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import RANKS
from ralfit.tasks.dataset import items_in, questions_in
from ralfit.tasks.probe import DOUBTS
from ralfit.tasks.sample import answers_in

CHECKPOINT = "checkpoint.safetensors"


@stage("train", 2, "train.prompt", "train.pairs", "train.reference", "train.mcq", needs_device=True)
def reference(call: Call, model: Ref, questions: Ref, mcq: Ref, own: Ref | None) -> None:
    """The training questions as tokens, with the base model's log-probabilities."""
    from ralfit.training.training_set import TrainingSet

    listed = with_false_answers(questions_in(questions), answers_in(own))
    TrainingSet.of_questions(call.load(model), listed, items_in(mcq), call.config.train).save(call.out)


@stage("train", 3, "train.prompt", needs_device=True)
def anchors(call: Call, model: Ref, questions: Ref) -> None:
    """What the base model predicts on ordinary questions."""
    from ralfit.training.training_set import TrainingSet, anchor_rows

    TrainingSet([], [], anchor_rows(call.load(model), questions_in(questions), call.config.train.prompt)).save(call.out)


@stage("train", 1, "seed", "train", "data.decline", needs_device=True)
def train(
    call: Call,
    model: Ref,
    step: tuple[MethodName, int],
    questions: Mapping[str, Ref],
    earlier: Sequence[Ref],
    training_set: Sequence[Ref],
    ranks: Ref | None,
    own_data: Outside | None,
    written: bool,
    own: Sequence[Ref],
    doubts: Ref | None,
    adapter: Outside,
) -> None:
    """One step of a method. It is given the `test` questions only to leave them out of data of its own."""
    from ralfit.methods.job import Job
    from ralfit.training.training_set import TrainingSet

    config, parts, session = call.config, {name: questions_in(ref) for name, ref in questions.items()}, call.session
    if source := own_source(config):
        parts["train"] = own_questions(source, parts["validation"] + parts["test"], config)
    job = Job(
        call.load(model),
        config,
        parts["train"],
        parts["validation"],
        call.out,
        ranks=ranks.json(RANKS) if ranks else {},
        training_set=TrainingSet.load(*(ref.path for ref in training_set)) if training_set else None,
        ordinary=parts.get("ordinary", ()),
        earlier=[ref.path for ref in earlier],
        checkpoint=call.space.scratch / CHECKPOINT,
        logs=session.store.root / "trackers" / session.run / call.space.scratch.name,
        written=written,
        anchors=parts.get("anchors", ()),
        own=[answer for ref in own for answer in answers_in(ref)],
        doubts=doubts.json(DOUBTS) if doubts else {},
    )
    job.run(steps(step[0])[step[1]])
