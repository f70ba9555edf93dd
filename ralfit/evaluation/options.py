"""What to measure."""

from typing import Literal

from ralfit.section import Section


class EvalConfig(Section):
    prompt: Literal["primer", "instructed", "qa", "chat"] = "primer"
    """The benchmark's six-shot primer, that with LoFiT's instruction, bare Q/A, or the model's chat template."""
