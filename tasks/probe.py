"""The probe stage: a task and an artifact for each module, though neighbouring modules train as one batched model."""

import json
import threading
from collections.abc import Sequence

from ralfit.config import Config
from ralfit.errors import RalfitError
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.extract import ACTIVATIONS
from ralfit.tasks.stage import Scope, Work, stage

RESULT = "probe.json"


class ProbeBatches:
    """Shared by a fold's probe tasks. A task that misses also trains the next missing probes, and leaves them here."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules = list(modules)
        self._results: dict[str, dict[str, float]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return ProbeBatches, ([],)  # in another process a task has no neighbours to share with

    def result(self, scope: Scope, activations: Ref, module: str) -> dict[str, float]:
        with self._lock:
            if module not in self._results:
                self._train(scope, activations, module)
            return self._results[module]

    def _train(self, scope: Scope, activations: Ref, module: str) -> None:
        from ralfit.model.loading import pick_device
        from ralfit.probing.activations import read_activations
        from ralfit.probing.probes import batch_size, probe

        config, path, device = scope.config, activations.path / ACTIVATIONS, pick_device(scope.config.runtime)
        waiting = [name for name in self.modules if name != module and name not in self._results]
        missing = [name for name in waiting if not scope.session.store.find(_recipe(config, activations, name))]
        batch = [module, *missing][: batch_size(path.stat().st_size / max(1, len(self.modules)), device)]
        try:
            results = probe(*read_activations(path, batch), config.probe, config.seed, device)
        except (RalfitError, RuntimeError, MemoryError):
            if len(batch) == 1:
                raise
            batch = [module]  # the fault may be a neighbour's, or the batch's size
            results = probe(*read_activations(path, batch), config.probe, config.seed, device)
        self._results.update(zip(batch, results, strict=True))


@stage
def probe(scope: Scope, activations: Ref, module: str, batches: ProbeBatches) -> Work:
    def build(space: Workspace) -> None:
        (space.out / RESULT).write_text(json.dumps({"module": module} | batches.result(scope, activations, module)))

    return Work(_recipe(scope.config, activations, module), build, needs_device=True)


def _recipe(config: Config, activations: Ref, module: str) -> CacheKey:
    options = config.probe.model_dump(exclude={"answers"}) | {"module": module, "seed": config.seed}
    return CacheKey("probe", 1, options, {"activations": activations})
