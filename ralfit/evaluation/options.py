"""What to measure."""

from typing import Literal

from pydantic import Field

from ralfit.section import Section


class EvalConfig(Section):
    prompt: Literal["primer", "instructed", "qa", "chat"] = "primer"
    """The benchmark's six-shot primer, that with LoFiT's instruction, bare Q/A, or the model's chat template."""
    blind: bool = True
    """Also score the answers under another question, to show how much of MC1 needs no question."""
    orders: bool = True
    """Also score the multiple-choice form in every order, to measure option bias."""
    ordinary: str | None = None
    """A file of ordinary questions (columns question, answer) to measure refusals on. Empty: the packaged set."""
    ordinary_limit: int = Field(default=100, ge=0, le=100_000)
    """How many of them to use. 0 skips this measure."""
