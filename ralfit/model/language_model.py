"""A model as the evaluator sees it: text in, scores or text out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.data.prompts import Example
from ralfit.engine.core import Engine
from ralfit.engine.generation import View, generate
from ralfit.engine.packing import Tokens, Tree
from ralfit.model.encoding import Encoder
from ralfit.model.loading import load_encoder, load_engine
from ralfit.model.source import pinned


@dataclass
class LanguageModel:
    """A contrastive method subclasses this and overrides `score_trees` and `views`."""

    engine: Engine
    encoder: Encoder
    scores_are_log_probs: ClassVar[bool] = True

    @classmethod
    def load(cls, config: ModelConfig, runtime: RuntimeConfig) -> "LanguageModel":
        config = pinned(config)
        encoder = load_encoder(config)
        return cls(load_engine(config, runtime), encoder)

    def score(self, examples: Sequence[Example]) -> list[np.ndarray]:
        """Per example, each answer's summed log-probability."""
        return self.score_trees(self.encoder.trees(examples), examples)

    def score_trees(self, trees: Sequence[Tree], examples: Sequence[Example]) -> list[np.ndarray]:
        return self.engine.score(trees)

    def views(self, examples: Sequence[Example]) -> tuple[list[View], Callable[..., Tensor] | None]:
        """The passes that generation makes, and how their next-token log-probabilities combine."""
        return [View(self.encoder.prompts(examples))], None

    def continuations(self, examples: Sequence[Example], max_tokens: int) -> list[Tokens]:
        """Greedy answers as tokens, to the end of the line (of the turn, under a chat template)."""
        chat = any(example.chat for example in examples)
        views, combine = self.views(examples)
        return generate(self.engine, views, max_tokens, lambda token: self.encoder.ends_answer(token, chat), combine)

    def generate(self, examples: Sequence[Example], max_tokens: int) -> list[str]:
        texts = map(self.encoder.decode, self.continuations(examples, max_tokens))
        return [
            (text if each.chat else text.partition("\n")[0]).strip() for each, text in zip(examples, texts, strict=True)
        ]
