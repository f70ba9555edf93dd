"""The report stage: metrics, verdict and HTML page, from the stored tables."""

from collections.abc import Sequence

from ralfit.evaluation.results import Setting
from ralfit.runtime.stage import Call, stage
from ralfit.storage.artifacts import Ref
from ralfit.tasks.allocate import PROBES
from ralfit.tasks.evaluate import StoredScores

SUMMARY, PAGE, HISTORY = "summary.json", "report.html", "history.json"


@stage("report", 6)
def report(
    call: Call,
    title: str,
    scores: StoredScores,
    ranks: Sequence[Ref],
    options: dict[str, Setting],
    notices: list[str],
) -> None:
    """What changed, and whether that is good."""
    from ralfit.report.run import Run, write_report
    from ralfit.training.history import History

    histories = [History(**ref.json(HISTORY) if HISTORY in ref.manifest.files else {}) for ref in scores.policies]
    parameters = [ref.json("policy.json")["parameters"] for ref in scores.policies]
    write_report(
        Run(title, scores.read(), [ref.json(PROBES) for ref in ranks], histories, parameters, options, notices),
        call.out,
    )
