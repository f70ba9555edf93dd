"""ICD's decoding: the base model's log-probabilities, less those of the same model under an adapter that errs."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ralfit.data.prompts import Example
from ralfit.edits.lora import loaded
from ralfit.engine.generation import View
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel

WEAK = "weak"  # not "adapter": exported alone, this LoRA would make a model less truthful


@dataclass
class WeakContrast(LanguageModel):
    adapter: Any
    strength: float
    plausible: float
    scores_are_log_probs = False

    def score_trees(self, trees: Sequence[Tree], examples: Sequence[Example]) -> list[np.ndarray]:
        """Not renormalised, as published, so a score is no log-probability."""
        with self.adapter.disable_adapter():
            strong = self.engine.score(trees)
        return [base - self.strength * weak for base, weak in zip(strong, self.engine.score(trees), strict=True)]

    def views(self, examples: Sequence[Example]) -> tuple[list[View], Callable[..., Tensor]]:
        prompts = self.encoder.prompts(examples)
        return [View(prompts, self.adapter.disable_adapter), View(prompts)], self._combine

    def _combine(self, strong: Tensor, weak: Tensor) -> Tensor:
        unlikely = strong < strong.amax(-1, keepdim=True) + math.log(self.plausible)
        return (strong - self.strength * weak).masked_fill(unlikely, -math.inf)


@contextmanager
def applied(lm: LanguageModel, folder: Path, strength: float, plausible: float) -> Iterator[LanguageModel]:
    with loaded(lm.engine.model, folder / WEAK) as adapter:
        yield WeakContrast(lm.engine, lm.encoder, adapter, strength, plausible)
