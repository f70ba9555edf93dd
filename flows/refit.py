"""After cross-validation, trains the adapter to ship on all the questions."""

from ralfit.config import resolve
from ralfit.evaluation.results import RunResult
from ralfit.flows.parameters import Options, Rerun
from ralfit.flows.pipeline import Pipeline
from ralfit.flows.recording import ralfit_flow, record_run
from ralfit.flows.runner import Runner
from ralfit.storage.finished import finished_run
from ralfit.tasks.dataset import all_questions


@ralfit_flow
def refit(source: str, options: Options = None, rerun: Rerun = None) -> RunResult:
    """`source` is the id of the cross-validated run, whose stored questions are used."""
    config = resolve("default", options)

    def graph(runner: Runner) -> RunResult:
        pipeline = Pipeline(runner, config)
        data = pipeline.call(all_questions, "dataset", source=finished_run(runner.session.runs, source).dataset)
        policy = runner.require(pipeline.policy(data, 0, pipeline.new_ranks(data, 0)))
        return RunResult(adapters=[pipeline.store.relative(policy.path / "adapter")])

    return record_run("refit", config, rerun, graph, source=source)
