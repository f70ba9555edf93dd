"""After cross-validation, trains the adapter to ship on all the questions."""

from typing import Any

from ralfit.flows.decorator import ralfit_flow
from ralfit.flows.parameters import Options, Rerun, resolve
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.runner import running
from ralfit.storage.artifacts import Ref
from ralfit.tasks.refit import all_questions
from ralfit.tasks.results import finished_run


class _OnAllQuestions(Pipeline):
    source: Ref

    def dataset(self) -> Ref | None:
        return self.runner.call(all_questions, self.scope, "dataset", dataset=self.source)


@ralfit_flow
def refit(source: str, options: Options = None, rerun: Rerun = None) -> dict[str, Any]:
    """`source` is the id of the cross-validated run, whose stored questions are used."""
    config = resolve("default", options)
    with running("refit", config, rerun or [], source=source) as runner:
        pipeline = _OnAllQuestions(runner, config)
        pipeline.source = finished_run(runner.session.runs, source).dataset
        runner.record.result = {"adapters": [runner.relative(runner.require(pipeline.policy(0)), "adapter")]}
    return runner.session.runs.describe(runner.record)
