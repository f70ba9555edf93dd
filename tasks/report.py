"""The report stage: metrics, verdict and HTML page, from the stored tables."""

from collections.abc import Sequence

from ralfit.evaluation.results import Setting
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import PROBES
from ralfit.tasks.evaluate import StoredScores

SUMMARY, PAGE, HISTORY = "summary.json", "report.html", "history.json"


@stage("report", 4)
def report(
    call: Call,
    title: str,
    scores: StoredScores,
    policies: Sequence[Ref],
    ranks: Sequence[Ref],
    options: dict[str, Setting],
) -> None:
    """What changed, and whether that is good."""
    from ralfit.report.run import Run, write_report
    from ralfit.training.history import History

    histories = [History(**ref.json(HISTORY) if HISTORY in ref.manifest.files else {}) for ref in policies]
    parameters = [ref.json("policy.json")["parameters"] for ref in policies]
    write_report(
        Run(title, scores.read(), [ref.json(PROBES) for ref in ranks], histories, parameters, options), call.out
    )
