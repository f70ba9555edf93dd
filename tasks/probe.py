"""The probe stage: a task and an artifact for each module, though neighbouring modules train as one batched model."""

from collections.abc import Mapping, Sequence

from ralfit.runtime.stage import Call, Outside, stage
from ralfit.storage.artifacts import Ref
from ralfit.storage.models import resolved
from ralfit.tasks.extract import ACTIVATIONS

RESULT, DOUBTS = "probe.json", "doubts.json"


class Neighbours:
    """Shared by a fold's probe tasks. A task that misses also trains the next missing probes, and leaves them here."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules, self.results = modules, dict[str, dict[str, float]]()


@stage("probe", 4, "seed", "probe.kind", "probe.controls", needs_device=True)
def probe(call: Call, model: Ref, activations: Ref, module: str, neighbours: Outside) -> None:
    """How well one module's output tells true answers from false ones."""
    from ralfit.probing.probes import probe_next

    def is_stored(name: str) -> bool:
        return bool(call.session.store.find(probe.key(call.config, {**call.arguments, "module": name})))

    if module not in (shared := neighbours.value).results:
        missing = [name for name in shared.modules if name not in {module, *shared.results} and not is_stored(name)]
        shared.results |= probe_next(
            activations.path / ACTIVATIONS, [module, *missing], resolved(model).applied_to(call.config)
        )
    call.write_json(RESULT, shared.results[module])


@stage("probe", 1)
def doubts(call: Call, activations: Ref, probes: Mapping[str, Ref]) -> None:
    """How often to decline each closed-book question."""
    from ralfit.probing.doubts import doubts

    accuracies = {name: ref.json(RESULT)["accuracy"] for name, ref in probes.items()}
    call.write_json(DOUBTS, doubts(activations.path / ACTIVATIONS, accuracies))
