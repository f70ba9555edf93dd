"""The extract stage: which modules the model has, and what each one outputs."""

from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.storage.models import MODEL, ResolvedModel
from ralfit.tasks.dataset import questions_in
from ralfit.tasks.sample import answers_in

MODULES, ACTIVATIONS = "modules.json", "activations.parquet"


@stage("extract", 3, "model.dtype", "model.quantize", "runtime.device", needs_device=True)
def modules(call: Call, model: Outside, machine: str) -> None:
    """The model's modules, and the device and the precision in which this machine runs it."""
    from ralfit.model.discovery import survey
    from ralfit.model.loading import pick_device, pick_dtype, skeleton

    options, device = call.config.model, pick_device(call.config.runtime)
    dtype = str(pick_dtype(options, device)).removeprefix("torch.")
    call.write_json(MODEL, ResolvedModel(str(model.digest), options.quantize, device, dtype)._asdict())
    call.write_json(MODULES, survey(skeleton(options)).model_dump())


@stage("extract", 2, "seed", "train.prompt", "probe.answers", needs_device=True)
def extract(call: Call, model: Ref, questions: Ref, own: Ref | None) -> None:
    """Every module's output on true and on false answers, and on the model's own."""
    from ralfit.probing.activations import extract

    extract(call.load(model), questions_in(questions), call.config, call.out / ACTIVATIONS, answers_in(own))
