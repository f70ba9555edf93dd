"""The allocate stage."""

import json
from collections.abc import Sequence

from ralfit.probing import allocation
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.store import Workspace
from ralfit.tasks.extract import survey_in
from ralfit.tasks.probe import RESULT
from ralfit.tasks.stage import Scope, Work, stage

RANKS, PROBES = "ranks.json", "probes.json"


@stage
def allocate(scope: Scope, modules: Ref, probes: Sequence[Ref] = (), shuffled: bool = False) -> Work:
    """Writes the rank of each matrix, and a row for each probe. Without probes the ranks are uniform."""
    config = scope.config
    shuffle = config.seed if shuffled else None

    def build(space: Workspace) -> None:
        survey, results = survey_in(modules), [ref.json(RESULT) for ref in probes]
        accuracies = {result["module"]: result["accuracy"] for result in results}
        ranks = allocation.allocate(survey, accuracies or None, config.allocate, shuffle)
        rows = allocation.probe_rows(survey, results, ranks, config.allocate)
        (space.out / RANKS).write_text(json.dumps(ranks, indent=2))
        (space.out / PROBES).write_text(json.dumps(rows, indent=2))

    options = config.allocate.model_dump(include=None if probes else {"mean_rank", "targets"}) | {"shuffle": shuffle}
    inputs = {"modules": modules} | {f"probe{number}": ref for number, ref in enumerate(probes)}
    return Work(CacheKey("allocate", 1, options, inputs), build)
