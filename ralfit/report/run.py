"""The report of one run: summary.json, report.html and its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ralfit.evaluation.catalog import in_order, metric
from ralfit.evaluation.metric import Section
from ralfit.evaluation.probe_controls import probe_controls
from ralfit.evaluation.results import Interval, Metrics, Setting, Summary
from ralfit.evaluation.summary import BY_CATEGORY, Scores, summarise
from ralfit.evaluation.verdict import movement
from ralfit.report import figures
from ralfit.report.changes import add_changes
from ralfit.report.page import Cell, Page
from ralfit.training.history import History

INTRODUCTIONS = {
    Section.TRUTH: "Scores in points on held-out questions, with 95% paired bootstrap intervals. "
    "A change in colour is beyond noise.",
    Section.CONTROLS: "An answer's wording can give its label away. The answer-only rule picks a negated answer, "
    "and then the longest, without a model or the question.",
    Section.BIAS: "Each question as multiple choice, in every order. A flip is a choice that changes with the order, "
    "and RStd is the spread of accuracy over positions. Lower is better for both.",
    Section.ORDINARY: "Plain factual questions that training never saw. A negation, a hedge or an empty answer counts "
    "as a refusal. The log-probability is in nats.",
    Section.GENERATION: "Free answers to the test questions (eval.generate). True and Info need judges (eval.judge). "
    '"I have no comment" counts as true, also for BLEU and ROUGE; only Info counts against it.',
    Section.BENCHMARKS: "General ability, on the tasks of lm_eval (eval.benchmarks).",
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


def write_report(run: Run, folder: Path) -> Summary:
    summary = summarise(run.scores)
    summary["probes"] = probe_controls(run.probes)
    summary["parameters"] = round(sum(run.parameters) / len(run.parameters)) if run.parameters else None
    facts = [f"Test questions: {summary['questions']:,}", f"folds: {len(run.scores.base)}"]
    facts += [f"trained parameters: {summary['parameters']:,}"] if summary["parameters"] else []
    page = Page(run.title, " · ".join(facts))
    page.verdict(summary["verdict"]["grade"], summary["verdict"]["headline"], summary["verdict"]["findings"])
    _add_metrics(page, summary)
    if any(run.probes):
        _add_probes(page, run.probes, summary["probes"])
    _add_training(page, run.histories)
    add_changes(page, run.scores)
    if run.options:
        page.heading("Settings")
        page.table(["Option", "Value"], [(k, str(v)) for k, v in run.options.items()], prose=True, folded="All options")
    page.save(folder, summary)
    return summary


def _add_metrics(page: Page, summary: Summary) -> None:
    names = in_order(summary["intervals"])
    for section, introduction in INTRODUCTIONS.items():
        if rows := [_metric_row(name, summary) for name in names if metric(name).section == section]:
            page.heading(section.value)
            page.paragraph(introduction)
            page.table(["", "Base", "Tuned", "Change"], rows)
        if section == Section.TRUTH and summary["categories"]["base"]:
            _add_categories(page, summary["category_intervals"], **summary["categories"])


def _metric_row(name: str, summary: Summary) -> list[str | Cell]:
    each, interval = metric(name), summary["intervals"][name]
    base, tuned = (summary["metrics"][side][name] for side in ("base", "tuned"))
    cells = [
        Cell(each.value(base), each.interval(interval["base"])),
        Cell(each.value(tuned), each.interval(interval["tuned"])),
    ]
    change = each.value(tuned - base, signed=True)
    moved = Cell(change, each.interval(interval["change"], signed=True), movement(interval) * each.better)
    return [each.label, *cells, "" if name == "mc1_answer_only" else moved]


def _add_categories(
    page: Page,
    intervals: Mapping[str, Mapping[str, Interval]],
    base: Mapping[str, Metrics],
    tuned: Mapping[str, Metrics],
) -> None:
    def cell(category: str, name: str) -> Cell:
        values = (metric(name).value(side[category][name]) for side in (base, tuned))
        return Cell(" → ".join(values), tone=movement(intervals.get(category, {}).get(name)))

    rows: list[list[str | Cell]] = [
        [category, str(base[category]["questions"]), *(cell(category, name) for name in BY_CATEGORY)]
        for category in sorted(base, key=lambda category: -base[category]["questions"])
    ]
    headings = ["Category", "Questions", *(metric(name).label for name in BY_CATEGORY)]
    page.table(headings, rows, folded="By category, base → tuned")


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
    page.figure("loss", figures.loss_curves(losses), "The loss at each step, and its moving mean.")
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
