"""A run's figures, as PNG bytes: probe accuracies, ranks and losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ralfit.probing.allocation import ProbeRow
from ralfit.report.drawing import png

ProbeRows = Sequence[Sequence[ProbeRow]]  # per fold, a row per module


def probe_map(folds: ProbeRows) -> bytes:
    grid = _by_layer(folds, "accuracy")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        # The scale starts at chance, so that noise does not fill the range of colours.
        image = axes.imshow(grid.T, aspect="auto", vmin=0.5, vmax=max(0.6, grid.max().max()))
        axes.set_yticks(range(grid.shape[1]), grid.columns)
        _label_layers(axes, grid)
        figure.colorbar(image, label="accuracy", extend="min", aspect=10, pad=0.02)

    return png(draw, height=0.9 + 0.35 * grid.shape[1])


def rank_bars(folds: ProbeRows) -> bytes:
    grid = _by_layer(folds, "rank")

    def draw(figure: Figure) -> None:
        axes, width = figure.subplots(), 0.8 / grid.shape[1]
        for number, kind in enumerate(grid):
            places = [layer - 0.4 + width * (number + 0.5) for layer in range(len(grid))]
            axes.bar(places, grid[kind], width, label=kind)
        axes.axhline(grid.stack().mean(), color="black", linewidth=0.8, linestyle="--", label="uniform")
        axes.set_ylabel("rank")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        _label_layers(axes, grid)
        figure.legend(loc="outside upper right", ncols=4)

    return png(draw, height=2.1)


def loss_curves(losses: Mapping[int, Sequence[float]]) -> bytes:
    """`losses` holds each fold's loss at every step."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for fold, values in losses.items():
            curve = pd.Series(values, index=range(1, len(values) + 1))
            smooth = curve.rolling(max(1, len(curve) // 15), min_periods=1, center=True).mean()
            (line,) = axes.plot(smooth, label=f"fold {fold}", marker="." if len(curve) < 15 else "")
            axes.plot(curve, color=line.get_color(), alpha=0.25, linewidth=0.8)
        axes.set(xlabel="step", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(losses) > 1:
            figure.legend(loc="outside upper right", ncols=5)

    return png(draw, height=2.1)


def _by_layer(folds: ProbeRows, column: str) -> pd.DataFrame:
    """[layers, kinds of module], averaged over the folds."""
    rows = pd.DataFrame([row for fold in folds for row in fold]).astype({column: float})
    return rows.pivot_table(index="layer", columns="kind", values=column)


def _label_layers(axes: Any, grid: pd.DataFrame) -> None:
    step = 1 + len(grid) // 16
    axes.set_xticks(range(0, len(grid), step), grid.index[::step])
    axes.set(xlabel="layer", xlim=(-0.5, len(grid) - 0.5))
