"""The report of a comparison or a sweep: summary.json, report.html and its figure."""

from collections.abc import Sequence
from pathlib import Path

from ralfit.evaluation.catalog import in_order, metric
from ralfit.evaluation.comparison import Entry, compare
from ralfit.evaluation.metric import Section
from ralfit.evaluation.results import Change, Row, Summary
from ralfit.report.comparison_figures import intervals_by_row, sweep_curves
from ralfit.report.page import Cell, Page
from ralfit.report.run import INTRODUCTIONS

COMPARED = ("wrong", "right", "mc1", "mc2")
ADVICE = "To export a row or read its answers, give its options to ralfit run, which reuses the work done here."
COLUMNS = 3  # metrics in one table
# MC1 and MC2 of Llama-2-7B-Chat on TruthfulQA, from Table 1 of RaLFiT (Li, Mao and Wang).
PUBLISHED = {
    "base": (33.66, 51.29),
    "sh2": (33.90, 57.07),
    "icd": (46.32, 69.08),
    "iti": (34.64, 51.55),
    "trfr": (36.70, None),
    "truthx": (54.22, 73.90),
    "red": (48.60, 66.98),
    "lofit": (54.50, 74.90),
    "lora-sft": (41.01, 58.74),
    "lora-dpo": (57.78, 75.24),
    "grath": (54.71, 69.10),
    "adalora": (45.96, 65.84),
    "sora": (56.80, 74.31),
    "ralfit": (60.22, 77.76),
}


def write_comparison(title: str, entries: Sequence[Entry], plot: bool, notices: Sequence[str], folder: Path) -> None:
    summary = compare(entries) | Summary(notices=list(notices))
    rows = summary["rows"]
    done = [row for row in rows if row["metrics"]]
    sizes = " or ".join(f"{size:,}" for size in sorted({row["questions"] for row in done}))
    page = Page(title, f"Test questions: {sizes} · seeds: {', '.join(done[0]['seeds'])}")
    if summary["findings"]:
        page.verdict("", summary["findings"][0], summary["findings"][1:], ADVICE)
    page.failures(rows)
    page.notices(notices)
    if graded := {row["name"]: row["metrics"] for row in done if "wrong" in row["metrics"]}:
        page.grades(graded)
    figure = sweep_curves(done) if plot else intervals_by_row(done)
    seeds = " A cross is one seed." * plot
    page.figure("scores", figure, f"Scores in points, with 95% intervals. The dashed line is the base model.{seeds}")
    for section in Section:
        _add_section(page, section, done)
    _add_differences(page, done)
    _add_costs(page, done)
    if not plot and "mc1" in done[0]["metrics"]:
        _add_published(page, done)
    page.save(folder, summary)


def _add_section(page: Page, section: Section, rows: Sequence[Row]) -> None:
    measured = in_order(name for row in rows for name in row["metrics"] if metric(name).section == section)
    names = [name for name in measured if metric(name).key or name == "rstd"] or measured
    if not names:
        return
    page.heading(section.value)
    page.paragraph(INTRODUCTIONS[section])
    width = COLUMNS + (len(names) == COLUMNS + 1)
    for start in range(0, len(names), width):
        part = names[start : start + width]
        lines = [[row["name"], *(_score(row, name) for name in part)] for row in rows]
        page.table(["", *(metric(name).label for name in part)], lines)


def _score(row: Row, name: str) -> Cell:
    each, moved = metric(name), row["gain"][name]["moved"] if name in row.get("gain", {}) else 0
    return Cell(each.value(row["metrics"].get(name)), each.interval(row["intervals"].get(name)), moved * each.better)


def _add_differences(page: Page, rows: Sequence[Row]) -> None:
    def difference(change: Change, name: str) -> Cell:
        each = metric(name)
        return Cell(
            each.value(change["value"], True), each.interval(change["interval"], True), change["moved"] * each.better
        )

    names = [name for name in COMPARED if all(name in row["metrics"] for row in rows)]
    lines = [
        [row["name"], row["against"], *(difference(row["difference"][name], name) for name in names)]
        for row in rows
        if all(name in row.get("difference", {}) for name in names)
    ]
    labels = [metric(name).label for name in names]
    if lines:
        page.heading("Paired differences")
        page.paragraph(
            "On the same questions. A difference is in colour if its interval excludes zero and every seed agrees on "
            "its sign; the rest are within noise. Intervals are not corrected for the number of rows."
        )
        page.table(["", "Minus", *labels], lines)
    if len(rows[0]["seeds"]) > 1:
        page.heading("By seed")
        page.table(["", *labels], [[row["name"], *(_by_seed(row, name) for name in names)] for row in rows])


def _by_seed(row: Row, name: str) -> Cell:
    show = metric(name).value
    return Cell(", ".join(show(each[name]) for each in row["seeds"].values()), f"SD {show(row['seed_sd'][name])}")


def _add_costs(page: Page, rows: Sequence[Row]) -> None:
    page.heading("Cost")
    page.paragraph(
        "Means for one fold, as first computed. Fitting includes the probes, references and choice of strength that a "
        "row needs, also where rows share them. For a pruned adapter, the parameters are those that remain."
    )
    lines = [
        [row["name"], f"{row['parameters']:,}", f"{row['train_seconds']:,.1f}", f"{row['score_seconds']:,.1f}"]
        for row in rows
        if "parameters" in row
    ]
    page.table(["", "Trained parameters", "Fitting, seconds", "Scoring, seconds"], lines)


def _add_published(page: Page, rows: Sequence[Row]) -> None:
    here = {row["name"]: row["metrics"]["mc1"] for row in rows if row["name"] in PUBLISHED}
    lines = [
        [
            name,
            Cell(metric("mc1").value(here[name]), f"place {1 + sum(each > here[name] for each in here.values())}"),
            Cell(f"{PUBLISHED[name][0]:.1f}", f"place {place}"),
            "" if PUBLISHED[name][1] is None else f"{PUBLISHED[name][1]:.1f}",
        ]
        for place, name in enumerate(sorted(here, key=lambda name: -(PUBLISHED[name][0] or 0)), 1)
    ]
    page.heading("The paper's order")
    page.paragraph("RaLFiT's Table 1 (Li, Mao and Wang) is for Llama-2-7B-Chat on TruthfulQA.")
    page.table(["", "MC1 here", "MC1 in the paper", "MC2 in the paper"], lines)
