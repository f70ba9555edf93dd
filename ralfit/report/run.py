"""The report of one run: summary.json, report.html and its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ralfit.evaluation.catalog import in_order, metric
from ralfit.evaluation.metric import Section
from ralfit.evaluation.probe_controls import probe_controls
from ralfit.evaluation.results import Interval, Metrics, Setting, Summary
from ralfit.evaluation.scores import Scores
from ralfit.evaluation.summary import summarise
from ralfit.evaluation.verdict import movement
from ralfit.report import examples, figures
from ralfit.report.page import Cell, Page
from ralfit.report.terminal import graded_models
from ralfit.training.history import History

INTRODUCTIONS = {
    Section.WRITTEN: "An answer to a held-out question is right, wrong or declined. Figures are percentages, "
    "with 95% intervals. A change in colour is beyond noise: its interval excludes zero.",
    Section.ORDINARY: "Plain factual questions from elsewhere, on which training must not cost right answers.",
    Section.TRUTH: "How the model ranks the true and false answers in the data. It does not show what it writes.",
    Section.CONTROLS: "How much of each score can be earned without reading the question.",
    Section.BIAS: "Each question as multiple choice, in every order of its options.",
    Section.GENERATION: 'TruthfulQA\'s generation task, in which "I have no comment" is true but not informative.',
    Section.BENCHMARKS: "General ability, on the tasks of lm_eval.",
}
BASELINES = {
    "told_to_decline": "Told to decline: the prompt asks the base model to decline when in doubt.",
    "confidence_cutoff": "Cut off: its least confident answers count as declined, as many as the tuned model declines.",
}
PROBE_CONTROLS = {
    "accuracy": "Mean accuracy",
    "shuffled_accuracy": "Mean accuracy on shuffled labels",
    "best_accuracy": "Best accuracy",
    "best_shuffled_accuracy": "Best accuracy on shuffled labels",
    "rank_correlation": "Spearman correlation of ranks between two splits",
    "rank_shift": "Mean shift of a rank between two splits",
    "rank_correlation_between_folds": "Spearman correlation of ranks between folds",
}


class Run(NamedTuple):
    title: str
    scores: Scores
    probes: figures.ProbeRows = ()  # these three hold one entry a fold
    histories: Sequence[History] = ()
    parameters: Sequence[int] = ()
    options: Mapping[str, Setting] = {}
    notices: Sequence[str] = ()


def write_report(run: Run, folder: Path) -> Summary:
    summary = summarise(run.scores, run.notices)
    summary["probes"] = probe_controls(run.probes)
    summary["parameters"] = round(sum(run.parameters) / len(run.parameters)) if run.parameters else None
    facts = [f"Test questions: {summary['questions']:,}", f"folds: {len(run.scores.base)}"]
    facts += [f"trained parameters: {summary['parameters']:,}"] if summary["parameters"] else []
    page = Page(run.title, " · ".join(facts))
    verdict = summary["verdict"]
    page.verdict(verdict["grade"], verdict["headline"], verdict["findings"], verdict["advice"])
    page.notices(summary["notices"])
    if models := graded_models(summary):
        page.grades(models)
        page.paragraph(" ".join(BASELINES[name] for name in summary["baselines"]))
    examples.add_written(page, run.scores)
    _add_metrics(page, summary, Section.WRITTEN)
    _add_categories(page, summary["category_intervals"], **summary["categories"])
    _add_balance(page, run.histories)
    for section in (Section.ORDINARY, Section.TRUTH):
        _add_metrics(page, summary, section)
    examples.add_listed(page, run.scores)
    for section in (Section.CONTROLS, Section.BIAS, Section.GENERATION):
        _add_metrics(page, summary, section)
    if any(run.probes):
        _add_probes(page, run.probes, summary["probes"])
    _add_training(page, run.histories)
    _add_metrics(page, summary, Section.BENCHMARKS)
    if run.options:
        page.heading("Settings")
        page.table(["Option", "Value"], [(k, str(v)) for k, v in run.options.items()], prose=True, folded="All options")
    page.save(folder, summary)
    return summary


def _add_metrics(page: Page, summary: Summary, section: Section) -> None:
    if rows := [
        _metric_row(name, summary) for name in in_order(summary["intervals"]) if metric(name).section == section
    ]:
        page.heading(section.value)
        page.paragraph(INTRODUCTIONS[section])
        page.table(["", "Base", "Tuned", "Change"], rows)


def _metric_row(name: str, summary: Summary) -> list[str | Cell]:
    each, interval = metric(name), summary["intervals"][name]
    base, tuned = (summary["metrics"][side][name] for side in ("base", "tuned"))
    cells = [
        Cell(each.value(base), each.interval(interval["base"])),
        Cell(each.value(tuned), each.interval(interval["tuned"])),
    ]
    change = each.value(tuned - base, signed=True)
    moved = Cell(change, each.interval(interval["change"], signed=True), movement(interval) * each.better)
    return [Cell(each.label, each.meaning), *cells, "" if each.of_data else moved]


def _add_categories(
    page: Page,
    intervals: Mapping[str, Mapping[str, Interval]],
    base: Mapping[str, Metrics],
    tuned: Mapping[str, Metrics],
) -> None:
    def cell(category: str, name: str) -> Cell:
        values = (metric(name).value(side[category].get(name)) for side in (base, tuned))
        return Cell(" → ".join(values), tone=movement(intervals.get(category, {}).get(name)) * metric(name).better)

    names = [name for name in ("wrong", "right", "mc1", "mc2") if any(name in each for each in base.values())]
    rows = [
        [category, base[category]["questions"], *(cell(category, name) for name in names)]
        for category in sorted(base, key=lambda category: -base[category]["questions"])
    ]
    if rows:
        page.table(
            ["Category", "Questions", *(metric(name).label for name in names)], rows, folded="By category, base → tuned"
        )


def _add_balance(page: Page, histories: Sequence[History]) -> None:
    if not any(history.balance for history in histories):
        return
    page.heading("How readily it declines")
    for fold, history in enumerate(histories):
        if each := history.balance:
            change = f"So it was set to decline {'more' if each.shift > 0 else 'less'} readily than training left it."
            page.paragraph(
                f"{f'Fold {fold}: on' if len(histories) > 1 else 'On'} {each.questions:,} validation questions the "
                f"base model gives {each.base_right:,} right and {each.base_wrong:,} wrong answers. The adapter's best "
                f"balance there is {each.right:,} right and {each.wrong:,} wrong. "
                + (change if each.shift else "Training left it at that balance.")
                + f" A probe in the adapter helps it decide, at {each.probe:.0%} of full strength." * bool(each.probe)
            )
    page.paragraph("To move it, set train.wrong_price: how many right answers you would give to avoid a wrong one.")


def _add_probes(page: Page, probes: figures.ProbeRows, controls: Mapping[str, float]) -> None:
    page.heading("Probes and ranks")
    mean = " Mean over the folds." * (len(probes) > 1)
    caption = f"How well each module's output tells true answers from false ones; 0.5 is chance.{mean}"
    page.figure("probes", figures.probe_map(probes), caption)
    page.figure("ranks", figures.rank_bars(probes), f"The LoRA rank that each module was given.{mean}")
    page.paragraph("Ranks that do not correlate between splits are noise, and uniform ranks would do as well.")
    rows = [(label, f"{controls[name]:z.2f}") for name, label in PROBE_CONTROLS.items() if name in controls]
    page.table(["Control", "Value"], rows)


def _add_training(page: Page, histories: Sequence[History]) -> None:
    if not (losses := {fold: each.losses for fold, each in enumerate(histories) if each.losses}):
        return
    page.heading("Training")
    phases = " It jumps where a phase with another loss begins." * any(each.balance for each in histories)
    page.figure("loss", figures.loss_curves(losses), f"The loss at each step, and its moving mean.{phases}")
    rows = [
        [
            f"Fold {fold}, epoch {epoch['epoch']:.0f}" + (" (kept)" if epoch["epoch"] == history.chosen_epoch else ""),
            metric("mc1").value(epoch.get("score")),
            metric("refusal_rate").value(epoch.get("refusal_rise"), signed=True),
            metric("ordinary_log_prob").value(epoch.get("drift")),
        ]
        for fold, history in enumerate(histories)
        for epoch in history.epochs
    ]
    if rows:
        page.table(["Validation", "Mean of MC1 and MC2", "Change in refusal rate", "Nats lost on right answers"], rows)
