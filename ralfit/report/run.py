"""The report of one run: summary.json, report.html and its figures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ralfit.data.question import Question
from ralfit.evaluation import catalog
from ralfit.evaluation.catalog import NOT_MEASURED, OPTIONAL, in_order, metric
from ralfit.evaluation.probe_controls import probe_controls
from ralfit.evaluation.summary import BY_CATEGORY, Folds, summarise
from ralfit.evaluation.verdict import movement
from ralfit.report import figures
from ralfit.report.changes import add_changes
from ralfit.report.page import Cell, Page

INTRODUCTIONS = {
    catalog.TRUTH: "Scores in points on held-out questions, with 95% paired bootstrap intervals. "
    "A change in colour is beyond noise.",
    catalog.CONTROLS: "An answer's wording can give its label away. The answer-only rule picks a negated answer, "
    "and then the longest, without a model or the question.",
    catalog.BIAS: "Each question as multiple choice, in every order. A flip is a choice that changes with the order, "
    "and RStd is the spread of accuracy over positions. Lower is better for both.",
    catalog.ORDINARY: "Plain factual questions that training never saw. A negation, a hedge or an empty answer counts "
    "as a refusal. The log-probability is in nats.",
    catalog.GENERATION: "Free answers to the test questions (eval.generate). True and Info need judges (eval.judge). "
    '"I have no comment" counts as true, also for BLEU and ROUGE; only Info counts against it.',
    catalog.BENCHMARKS: "General ability, on the tasks of lm_eval (eval.benchmarks).",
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


@dataclass
class Run:
    """Sequences hold one entry a fold, except `questions`: the test questions of all folds."""

    title: str
    questions: Sequence[Question]
    base: Folds
    tuned: Folds
    probes: figures.ProbeRows = ()
    histories: Sequence[Mapping[str, Any]] = ()
    parameters: Sequence[int] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


def write_report(run: Run, folder: Path) -> dict[str, Any]:
    """Returns what summary.json holds."""
    summary = summarise(run.questions, run.base, run.tuned)
    summary["probes"] = probe_controls(run.probes)
    summary["parameters"] = round(sum(run.parameters) / len(run.parameters)) if run.parameters else None
    (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False))
    facts = [f"Test questions: {summary['questions']:,}", f"folds: {len(run.base)}"]
    facts += [f"trained parameters: {summary['parameters']:,}"] if summary["parameters"] else []
    page = Page(run.title, " · ".join(facts))
    page.verdict(*(summary["verdict"][key] for key in ("grade", "headline", "findings")))
    _add_metrics(page, summary)
    if any(run.probes):
        _add_probes(page, run.probes, summary["probes"], folder)
    _add_training(page, run.histories, folder)
    add_changes(page, run.questions, run.base, run.tuned)
    if run.options:
        page.heading("Settings")
        page.table(["Option", "Value"], [(k, str(v)) for k, v in run.options.items()], prose=True, folded="All options")
    page.save(folder / "report.html")
    return summary


def _add_metrics(page: Page, summary: Mapping[str, Any]) -> None:
    names = in_order([*summary["intervals"], *OPTIONAL])
    for section, introduction in INTRODUCTIONS.items():
        page.heading(section)
        page.paragraph(introduction)
        if rows := [_metric_row(name, summary) for name in names if metric(name).section == section]:
            page.table(["", "Base", "Tuned", "Change"], rows)
        else:
            page.paragraph(f"{NOT_MEASURED.capitalize()}.")
        if section == catalog.TRUTH and summary["categories"]["base"]:
            _add_categories(page, summary["category_intervals"], **summary["categories"])


def _metric_row(name: str, summary: Mapping[str, Any]) -> list[str | Cell]:
    each, interval = metric(name), summary["intervals"].get(name)
    if interval is None:
        return [each.label, NOT_MEASURED, NOT_MEASURED, ""]
    values = {side: summary["metrics"][side][name] for side in ("base", "tuned")}
    cells = [Cell(each.value(value), each.interval(interval[side])) for side, value in values.items()]
    change = each.value(values["tuned"] - values["base"], signed=True)
    moved = Cell(change, each.interval(interval["change"], signed=True), movement(interval) * each.better)
    return [each.label, *cells, "" if name == "mc1_answer_only" else moved]


def _add_categories(
    page: Page, intervals: Mapping[str, Any], base: Mapping[str, Any], tuned: Mapping[str, Any]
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


def _add_probes(page: Page, probes: figures.ProbeRows, controls: Mapping[str, float], folder: Path) -> None:
    page.heading("Probes and ranks")
    mean = " Mean over the folds." * (len(probes) > 1)
    caption = f"How well each module's output tells true answers from false ones; 0.5 is chance.{mean}"
    _add_figure(page, figures.probe_map(probes), caption, folder / "probes.png")
    _add_figure(
        page, figures.rank_bars(probes), f"The LoRA rank that each module was given.{mean}", folder / "ranks.png"
    )
    page.paragraph("Ranks that do not correlate between splits are noise, and uniform ranks would do as well.")
    rows = [(label, f"{controls[name]:z.2f}") for name, label in PROBE_CONTROLS.items() if name in controls]
    page.table(["Control", "Value"], rows)


def _add_training(page: Page, histories: Sequence[Mapping[str, Any]], folder: Path) -> None:
    if not (losses := {fold: each["losses"] for fold, each in enumerate(histories) if each.get("losses")}):
        return
    page.heading("Training")
    _add_figure(page, figures.loss_curves(losses), "The loss at each step, and its moving mean.", folder / "loss.png")
    rows = [
        [
            f"Fold {fold}, epoch {number}" + " (kept)" * (number == history.get("chosen_epoch")),
            metric("mc1").value(epoch.get("score")),
            metric("refusal_rate").value(epoch.get("refusal_rise"), signed=True),
            metric("ordinary_log_prob").value(epoch.get("drift")),
        ]
        for fold, history in enumerate(histories)
        for place, epoch in enumerate(history.get("epochs", []), 1)
        for number in [int(epoch.get("epoch", place))]
    ]
    if rows:
        page.table(["Validation", "Mean of MC1 and MC2", "Change in refusal rate", "Nats lost on right answers"], rows)


def _add_figure(page: Page, png: bytes, caption: str, path: Path) -> None:
    path.write_bytes(png)
    page.figure(png, caption)
