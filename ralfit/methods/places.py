"""Where representation edits act: attention heads and FFN outputs. In an encoder-decoder model, the decoder's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ralfit.engine.core import Engine, Tap
from ralfit.engine.packing import Tree
from ralfit.errors import InputError
from ralfit.model.discovery import survey


def places(engine: Engine, *kinds: str) -> dict[Tap, int]:
    """With its width: for `attention` the joined heads before the output matrix, and for `ffn` the output."""
    found: dict[Tap, int] = {}
    for site in survey(engine.model).sites:
        if site.kind.endswith(kinds) and not site.kind.startswith("encoder-"):
            inputs, outputs = site.shapes[site.output]
            found |= {Tap(site.output): outputs} if site.kind.endswith("ffn") else {Tap(site.output, "input"): inputs}
    if not found:
        raise InputError(f"this model has no {' or '.join(kinds)} module that the method can edit")
    return found


def best_share(scores: Tensor, share: float) -> Tensor:
    """The indices of the highest scores: at least one."""
    return scores.argsort(descending=True, stable=True)[: max(1, round(share * len(scores)))]


@dataclass
class Heads:
    """All attention heads, numbered module by module."""

    taps: list[Tap]
    per_module: int
    size: int

    @classmethod
    def of(cls, engine: Engine) -> "Heads":
        widths = places(engine, "attention")
        count = engine.model.config.get_text_config().num_attention_heads
        width, *others = set(widths.values())
        if others or width % count:
            raise InputError("the method needs attention heads of one size, and this model's differ")
        return cls(list(widths), count, width // count)

    def __len__(self) -> int:
        return len(self.taps) * self.per_module

    def outputs(self, engine: Engine, trees: Sequence[Tree]) -> Tensor:
        """[heads, branches, size] at each branch's last token."""
        windows = [torch.cat([each[tap] for tap in self.taps], 1) for each in engine.activations(trees, self.taps)]
        return torch.cat([window.view(len(window), -1, self.size).transpose(0, 1) for window in windows], 1)

    def joined(self, chosen: Tensor, vectors: Tensor) -> dict[Tap, Tensor]:
        """From the chosen heads' [chosen, size] vectors, one for each of their modules, zero in its other heads."""
        everywhere = vectors.new_zeros(len(self), self.size).index_put((chosen,), vectors).view(len(self.taps), -1)
        return {self.taps[module]: everywhere[module] for module in (chosen // self.per_module).unique().tolist()}
