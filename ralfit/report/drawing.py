"""One look for every figure, without pyplot or a display."""

import io
import threading
import warnings
from collections.abc import Callable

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
_drawing = threading.Lock()  # matplotlib's settings are global, and tasks run on threads


def png(draw: Callable[[Figure], object], height: float = 3.0, width: float = 9.0) -> bytes:
    """What `draw` puts on a new figure of that size in inches. The same drawing gives the same bytes."""
    with _drawing, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, file = Figure((width, height), layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(file, format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()
