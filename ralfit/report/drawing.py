"""One look for every figure, without pyplot or a display."""

import io
import threading
import warnings
from collections.abc import Callable, Sized
from typing import Any

import matplotlib
from matplotlib.figure import Figure

STYLE = {
    "text.parse_math": False,  # a $ in a user's text stays a $
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
WIDTH = 5.0  # inches: shrunk to a phone's screen, the text is still 9 pixels high
_drawing = threading.Lock()  # matplotlib's settings are global, and tasks run on threads


def png(draw: Callable[[Figure], object], height: float = 3.0) -> bytes:
    """What `draw` puts on a new figure of that height in inches. The same drawing gives the same bytes."""
    with _drawing, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, file = Figure((WIDTH, height), layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(file, format="png", dpi=180, metadata={"Software": None})
    return file.getvalue()


def panel_rows(names: Sized) -> int:
    return -(-len(names) // 2)


def panels_for(figure: Figure, names: Sized, sharey: bool = False) -> list[Any]:
    """One for each name, two abreast."""
    panels = figure.subplots(panel_rows(names), min(2, len(names)), sharey=sharey, squeeze=False).ravel()
    for spare in panels[len(names) :]:
        spare.remove()
    return list(panels[: len(names)])
