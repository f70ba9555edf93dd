"""The report of the diffusion study: summary.json, report.html and its figure."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ralfit.evaluation.catalog import DIFFUSION
from ralfit.evaluation.results import Contrast, Metrics, Row, Summary
from ralfit.report.drawing import panel_rows, panels_for, png
from ralfit.report.page import Page
from ralfit.thesis.contrasts import add_contrasts, contrast, finding
from ralfit.thesis.diffusion.rows import BASE, GENERATED, RECONSTRUCTED, ROWS, TRAINED
from ralfit.thesis.mcq.table import hits

SIDES, MEASURES = ("seen", "held_out"), ["accuracy", "probability", "distance"]
RIVALS = ("mean", "nearest", "shuffled-condition", TRAINED, BASE)
LOSSLESS = 0.01  # the accuracy that reconstruction may cost
_RATE = DIFFUSION["seen_accuracy"]


def label_measures(labels: pd.DataFrame) -> Metrics:
    """From a table of `label_scores`."""
    return {
        "accuracy": float(hits(labels).mean()),
        "probability": float(np.exp(labels["score"][labels["true"]]).mean()),
    }


def write_report(title: str, scores: pd.DataFrame, notices: Sequence[str], folder: Path) -> None:
    """`scores` has the `MEASURES` of each row, seed and condition, with the condition's side."""
    rows = [_row(name, scores[scores["row"] == name]) for name in ROWS]
    differences, seeds = _contrasts(scores), ", ".join(rows[0]["seeds"])
    held_out = {each["second"]: each for each in differences if each["metric"] == "held_out_accuracy"}
    findings = [_headline(held_out["mean"], held_out["nearest"]), *map(finding, held_out.values())]
    notices = [*notices, *_doubts({row["name"]: row["metrics"] for row in rows})]
    page = Page(title, f"Seeds: {seeds}")
    page.verdict("", findings[0], findings[1:])
    page.notices(notices)
    page.heading("Scores")
    page.paragraph(
        "A condition pairs label tokens with an answer ratio, and is scored on new questions of the same kind. The "
        "generator learnt from the adapters of the seen conditions only. Accuracy goes by the likeliest label, and "
        "probability is that of the right one. Distance is to the nearest checkpoint that the generator learnt from: "
        "0 is a copy, and 100 the mean distance between two conditions' adapters."
    )
    page.table(
        ["", *(each.label for each in DIFFUSION.values())],
        [[row["name"], *(_cell(row["metrics"].get(name)) for name in DIFFUSION)] for row in rows],
    )
    page.figure("diffusion", _figure(scores), "A dot is the mean, and a cross is one condition under one seed.")
    page.table(["Row", "Adapter"], ROWS.items(), prose=True)
    page.heading("The generator against the others")
    page.paragraph(
        "Differences in points, paired by condition and seed, with Student's 95% interval. Colour marks those beyond "
        "noise. The conditions of one seed share a generator, so trust a difference only over several seeds."
    )
    add_contrasts(page, differences)
    by_condition = scores.pivot_table("accuracy", ["condition", "side"], "row", sort=False)[list(ROWS)]
    lines = [[f"{name}, {side.replace('_', ' ')}", *map(_cell, line)] for (name, side), line in by_condition.iterrows()]
    page.table(["", *ROWS], lines, folded="Accuracy by condition")
    page.save(folder, Summary(rows=rows, contrasts=differences, findings=findings, notices=notices))


def _metrics(scores: pd.DataFrame) -> Metrics:
    means = scores.groupby("side")[MEASURES].mean().stack().dropna()
    return {f"{side}_{name}": float(value) for (side, name), value in means.items()}


def _row(name: str, scores: pd.DataFrame) -> Row:
    seeds = {str(seed): _metrics(part) for seed, part in scores.groupby("seed", sort=False)}
    return Row(name=name, metrics=pd.DataFrame(seeds).mean(axis=1).to_dict(), seeds=seeds)


def _contrasts(scores: pd.DataFrame) -> list[Contrast]:
    table = scores.pivot_table("accuracy", ["side", "seed", "condition"], "row")
    return [
        contrast(GENERATED, rival, f"{side}_accuracy", table.loc[side, GENERATED] - table.loc[side, rival])
        for side, rival in product(reversed(SIDES), RIVALS)
    ]


def _headline(mean: Contrast, nearest: Contrast) -> str:
    verbs = {1: "beats", 0: "is within noise of", -1: "loses to"}
    return (
        f"On held-out conditions, {GENERATED} {verbs[mean['moved']]} the mean adapter, and "
        f"{verbs[nearest['moved']]} the nearest condition's."
    )


def _doubts(rows: dict[str, Metrics]) -> list[str]:
    base, trained, restored = (rows[name]["seen_accuracy"] for name in (BASE, TRAINED, RECONSTRUCTED))
    doubts = {
        f"Reconstruction costs {_RATE.value(trained - restored)} points on seen conditions, which limits the "
        "generator. Raise diffusion.autoencoder_steps or diffusion.latent.": trained - restored > LOSSLESS,
        "The trained adapters are no more accurate than the base model, so there is little to generate. Raise "
        "diffusion.size, train.epochs or --limit.": trained - base < LOSSLESS,
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def _cell(value: float | None) -> str:
    return "" if value is None else _RATE.value(value)


def _figure(scores: pd.DataFrame) -> bytes:
    names = list(product(("accuracy", "distance"), SIDES))

    def draw(figure: Figure) -> None:
        panels = panels_for(figure, names, sharey=True)
        for axes, (name, side) in zip(panels, names, strict=True):
            for place, row in enumerate(ROWS):
                values = 100 * scores.loc[(scores["row"] == row) & (scores["side"] == side), name]
                colour = "C0" if row == GENERATED else "grey"
                axes.plot(values, [place] * len(values), "x", color=colour, alpha=0.35, markersize=4)
                axes.plot(values.mean(), place, "o", color="C0" if row == GENERATED else "black", markersize=5)
            axes.set_xlabel(DIFFUSION[f"{side}_{name}"].label)
            axes.set_xlim(-4, max(104, 104 * scores[name].max()))
            axes.grid(axis="y", alpha=0.25)
        panels[0].set_yticks(range(len(ROWS)), list(ROWS))
        panels[0].set_ylim(len(ROWS) - 0.5, -0.5)

    return png(draw, height=(0.6 + 0.2 * len(ROWS)) * panel_rows(names))
