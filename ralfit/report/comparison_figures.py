"""The figures of a comparison and of a sweep, as PNG bytes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ralfit.evaluation.catalog import metric
from ralfit.evaluation.results import Row
from ralfit.report.drawing import panel_rows, panels_for, png

PLOTTED = ("wrong", "right", "mc1", "mc2", "ordinary_right", "mc1_blind")


def intervals_by_row(rows: Sequence[Row]) -> bytes:
    """A line a row, with the first, the base model, carried down as a rule."""
    names = _measured(rows)

    def draw(figure: Figure) -> None:
        panels = panels_for(figure, names, sharey=True)
        for axes, name in zip(panels, names, strict=True):
            for place, row in enumerate(rows):
                colour = "C0" if "settings" in row else "grey"
                axes.plot([100 * bound for bound in row["intervals"][name]], [place] * 2, color=colour, alpha=0.5)
                axes.plot(100 * row["metrics"][name], place, "o", color=colour, markersize=4)
            axes.axvline(100 * rows[0]["metrics"][name], color="grey", linewidth=0.8, linestyle="--")
            axes.set_xlabel(metric(name).label)
        panels[0].set_yticks(range(len(rows)), [_short(row["name"]) for row in rows])
        panels[0].set_ylim(len(rows) - 0.5, -0.5)

    return png(draw, height=(0.6 + 0.2 * len(rows)) * panel_rows(names))


def sweep_curves(rows: Sequence[Row]) -> bytes:
    """The first option that is varied runs along the axis, and the others tell the curves apart."""
    names, points = _measured(rows), [row for row in rows if "settings" in row]
    key, *others = points[0]["settings"]
    ticks = list(dict.fromkeys(str(row["settings"][key]) for row in points))
    ordered = all(isinstance(row["settings"][key], int | float) for row in points)
    by_name, curves = {row["name"]: row for row in rows}, dict[str, list[Row]]()
    for row in points:
        label = ", ".join(f"{each.rpartition('.')[2]}={_short(row['settings'][each])}" for each in others)
        curves.setdefault(label.replace("name=", "") or "tuned", []).append(row)

    def draw(figure: Figure) -> None:
        panels = panels_for(figure, names)
        for axes, name in zip(panels, names, strict=True):
            for number, (label, curve) in enumerate(curves.items()):
                places = [ticks.index(str(row["settings"][key])) for row in curve]
                apart = [place + 0.3 * (number + 0.5) / len(curves) - 0.15 for place in places]
                style = {"color": f"C{number}", "linestyle": "-" if ordered else ""}
                axes.plot(apart, [100 * row["metrics"][name] for row in curve], marker="o", label=label, **style)
                for place, at, row in zip(places, apart, curve, strict=True):
                    seeds = [100 * each[name] for each in row["seeds"].values() if name in each]
                    axes.plot([at] * len(seeds), seeds, "x", color=style["color"], markersize=4)
                    axes.vlines(at, *(100 * bound for bound in row["intervals"][name]), style["color"], alpha=0.35)
                    base = 100 * by_name[row["base"]]["metrics"][name]
                    axes.plot([place - 0.5, place + 0.5], [base] * 2, "--", color="grey", linewidth=0.8, label="base")
            axes.set_xticks(range(len(ticks)), map(_short, ticks))
            if sum(len(_short(each)) for each in ticks) > 22:
                axes.tick_params("x", labelrotation=25)
            axes.set(xlabel=key, ylabel=metric(name).label, xlim=(-0.5, len(ticks) - 0.5))
        legend = {label: line for line, label in zip(*panels[0].get_legend_handles_labels(), strict=True)}
        figure.legend(legend.values(), legend, loc="outside upper right", ncols=2 if others else 4)

    return png(draw, height=0.4 + 2.0 * panel_rows(names))


def _measured(rows: Sequence[Row]) -> list[str]:
    return [name for name in PLOTTED if all(name in row["intervals"] for row in rows)][:4]


def _short(value: object) -> str:
    return str(value).rpartition("/")[2][:32]
