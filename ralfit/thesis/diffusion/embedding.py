"""What the generator is told of a condition: the frozen model's embedding of its description and a few examples."""

from collections.abc import Sequence

import torch

from ralfit.data.mcq.items import McqItem
from ralfit.data.prompts import Example
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel

EXAMPLES = 16


def embed(lm: LanguageModel, description: str, items: Sequence[McqItem]) -> torch.Tensor:
    """[examples, width]: for each, the mean final state before and after its label."""
    # Evenly spaced among the sorted answers, so that the examples keep the condition's ratio.
    ordered, count = sorted(items, key=lambda item: item.answer), min(EXAMPLES, len(items))
    chosen = [ordered[int((turn + 0.5) * len(ordered) / count)] for turn in range(count)]
    examples = [Example(f"{description}\n\n{item.prompt}", (f" {item.answer}",)) for item in chosen]

    def mean_states(trees: list[Tree]) -> torch.Tensor:
        found = lm.engine.predict(trees)
        states = found.states.float().cpu()[found.places]
        return torch.stack([each.mean(0) for each in states.split(found.lengths.tolist())])

    return torch.cat([values for _, values in lm.engine.windows(lm.encoder.trees(examples, True), mean_states)])
