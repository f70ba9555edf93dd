"""The allocate stage."""

from collections.abc import Mapping

from ralfit.model.sites import ModuleMap
from ralfit.probing import allocation
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.extract import MODULES
from ralfit.tasks.probe import RESULT

RANKS, PROBES = "ranks.json", "probes.json"


@stage("allocate", 2, "allocate")
def allocate(call: Call, modules: Ref, probes: Mapping[str, Ref], shuffle: int | None) -> None:
    """The rank of each matrix, and a row for each probe. Without probes the ranks are uniform."""
    found, results = ModuleMap(**modules.json(MODULES)), {name: ref.json(RESULT) for name, ref in probes.items()}
    accuracies = {name: result["accuracy"] for name, result in results.items()}
    ranks = allocation.allocate(found, accuracies or None, call.config.allocate, shuffle)
    call.write_json(RANKS, ranks)
    call.write_json(PROBES, allocation.probe_rows(found, results, ranks, call.config.allocate))
