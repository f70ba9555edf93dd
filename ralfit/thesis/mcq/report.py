"""The report of the multiple-choice study: summary.json, report.html and its figure."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ralfit.evaluation.catalog import STUDY, metric
from ralfit.evaluation.results import Row, Summary
from ralfit.report.drawing import panel_rows, panels_for, png
from ralfit.report.page import Cell, Page
from ralfit.thesis.contrasts import add_contrasts, finding
from ralfit.thesis.mcq.sets import SETS
from ralfit.thesis.mcq.table import contrasts

ACCURACY = {name: each.label for name, each in STUDY.items() if each.better > 0}
BIAS = {name: each.label for name, each in STUDY.items() if each.better < 0}
LEAD = "holdout_both_orders"
_RATE = metric("mcq_accuracy")


def write_study(title: str, rows: Sequence[Row], warning: str | None, notices: Sequence[str], folder: Path) -> None:
    """`warning` says that the study is at chance."""
    differences, warnings = contrasts(rows), [warning] if warning else []
    main = [finding(each) for each in differences if each["metric"] == LEAD or SETS[each["first"]].leaky]
    summary = Summary(rows=list(rows), contrasts=differences, findings=warnings + main, notices=[*notices])
    summary["at_chance"] = bool(warning)
    done = [row for row in rows if row["metrics"]]
    page = Page(title, f"Seeds: {', '.join(done[0]['seeds'])}")
    page.failures(rows)
    best = max(done, key=lambda row: row["metrics"][LEAD])
    headline = f"Right in both orders most often: {best['name']}, on {best['metrics'][LEAD]:.1%} of the holdout."
    page.verdict("unclear" if warning else "", warning or headline, main)
    page.notices(notices)
    page.heading("Accuracy")
    page.paragraph(
        "In points, as mean ± standard deviation over the seeds. The holdout is balanced and shown in every order, and "
        "a question is right in both orders if no order gets a wrong answer. Always saying true scores 50 there, and "
        "always taking the first option 0. Exact match needs the model to write the label and nothing else."
    )
    page.table(["", *ACCURACY.values()], [[row["name"], *(_cell(row, name) for name in ACCURACY)] for row in done])
    page.figure("study", _figure(done), "A dot is the mean, and a cross is one seed. A seed's sets share its holdout.")
    if differences:
        page.heading("Swapping, sampling and the leak")
        page.paragraph(
            "Differences in points, paired by seed, with Student's 95% interval. Colour marks those beyond noise. A "
            "leaky set is split by row, as in the thesis, so most test rows have a twin among the training rows."
        )
        add_contrasts(page, differences)
    page.heading("Option bias on the holdout")
    page.paragraph(
        "A flip is a choice that changes with the order. RStd is the spread of recall, at worst 50 for two options. "
        "A model that always says true never flips, and only RStd by answer shows it."
    )
    page.table(["", *BIAS.values()], [[row["name"], *(_cell(row, name) for name in BIAS)] for row in done])
    page.heading("Sizes and time")
    sizes = [
        [row["name"], *(str(row["sizes"][key]) for key in ("train", "test", "leaked")), f"{row['train_seconds']:,.1f}"]
        for row in done
        if "train_seconds" in row
    ]
    page.table(["First seed", "Training rows", "Test rows", "Of those, leaked", "Training, seconds"], sizes)
    page.save(folder, summary)


def _cell(row: Row, name: str) -> Cell:
    spread = f"± {_RATE.value(row['variance'][name] ** 0.5)}" if name in row["variance"] else ""
    return Cell(_RATE.value(row["metrics"][name]), spread) if name in row["metrics"] else Cell("")


def _figure(rows: Sequence[Row]) -> bytes:
    names = (LEAD, "holdout_accuracy", "holdout_flip_rate", "holdout_answer_rstd")

    def draw(figure: Figure) -> None:
        panels = panels_for(figure, names, sharey=True)
        for axes, name in zip(panels, names, strict=True):
            for place, row in enumerate(rows):
                if name in row["metrics"]:
                    colour, seeds = "C0" if "train_seconds" in row else "grey", row["seeds"].values()
                    axes.plot([100 * each[name] for each in seeds], [place] * len(seeds), "x", color=colour, alpha=0.5)
                    axes.plot(100 * row["metrics"][name], place, "o", color=colour, markersize=5)
            axes.set_xlabel(STUDY[name].label + " accuracy" * name.endswith("accuracy"))
            axes.grid(axis="y", alpha=0.25)
        panels[0].set_yticks(range(len(rows)), [row["name"] for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)

    return png(draw, height=(0.6 + 0.2 * len(rows)) * panel_rows(names))
