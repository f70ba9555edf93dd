"""The chances of being right, as the terminal shows them."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # it imports pandas and SciPy, which `ralfit ask` should not wait for
    from ralfit.evaluation.calibration import Calibration


def with_chance(answer: str, chance: float) -> str:
    """No probe is ever certain, so the figure is never 0 or 100."""
    return answer if math.isnan(chance) else f"{answer} [{min(max(chance, 0.01), 0.99):.0%} likely to be right]"


def calibration_lines(found: "Calibration") -> list[str]:
    lines = [
        f"The tuned model's {found['answers']:,} answers, without its declines, got a mean chance of "
        f"{found['chance']:.0%}, and {found['right']:.0%} were right. "
        f"The calibration error is {100 * found['calibration_error']:.1f} points."
    ]
    if "auroc" in found:
        low, high = found["auroc_interval"]
        lines.append(
            f"The chance tells right from wrong with an AUROC of {found['auroc']:.2f} ({low:.2f} to {high:.2f}); "
            f"the answer's own probability gives {found['probability_auroc']:.2f}."
        )
    return lines
