"""A model as the evaluator sees it: text in, scores or text out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from ralfit.config import ModelConfig, RuntimeConfig
from ralfit.data.prompts import Example
from ralfit.engine.core import Engine
from ralfit.engine.generation import View, write
from ralfit.engine.packing import Tokens, Tree
from ralfit.engine.sampling import Sampling
from ralfit.errors import InputError
from ralfit.model.control_tokens import END_THINK
from ralfit.model.encoding import Encoder
from ralfit.model.loading import load_encoder, load_engine
from ralfit.model.source import pinned


class Written(NamedTuple):
    text: str
    tokens: Tokens  # with the one that ended the answer
    log_prob: float  # summed over the tokens, at temperature 1
    finished: bool  # False if max_tokens cut it short

    @property
    def mean_log_prob(self) -> float:
        return self.log_prob / len(self.tokens)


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

    def write(
        self, examples: Sequence[Example], max_tokens: int, samples: int = 0, seed: int = 0, temperature: float = 1.0
    ) -> list[list[Written]]:
        """Per example, the greedy answer and then the samples, to the end of the line (of the turn, in a chat).

        A sample depends on the seed, its number and its prompt, and not on the other examples.
        """
        if temperature <= 0:
            raise InputError("the temperature must be above 0")
        chat = any(example.chat for example in examples)
        views, combine = self.views(examples)
        stops = partial(self.encoder.ends_answer, chat=chat)
        written = write(self.engine, views, max_tokens, stops, combine, Sampling(samples, seed, temperature))
        return [
            [Written(self._answer(each.tokens, example.chat), *each) for each in answers]
            for example, answers in zip(examples, written, strict=True)
        ]

    def continuations(self, examples: Sequence[Example], max_tokens: int) -> list[Tokens]:
        return [greedy.tokens for (greedy,) in self.write(examples, max_tokens)]

    def generate(self, examples: Sequence[Example], max_tokens: int) -> list[str]:
        return [greedy.text for (greedy,) in self.write(examples, max_tokens)]

    def _answer(self, tokens: Tokens, chat: bool) -> str:
        text = self.encoder.decode(tokens)
        # Some models think even when their template tells them not to.
        return (text.split(END_THINK, 1)[-1] if chat else text.partition("\n")[0]).strip()
