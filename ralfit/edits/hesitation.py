"""SH2's decoding: a question's least likely tokens are repeated, and the difference that this makes is amplified."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ralfit.data.prompts import Example
from ralfit.engine.generation import View
from ralfit.engine.packing import Tree, shared_length
from ralfit.model.language_model import LanguageModel
from ralfit.progress import as_detail

POOL = 1.5  # key tokens are drawn from this many times as many candidates
# A question, then any listed options, up to the cue for its answer.
_ASKED = re.compile(
    r"\b(?:Q|[Qq]uestion): (.+?)(?:\n(?:[A1]\. |\nAnswer format).*?)?(?=\sA:(?:\s|$)|\nAnswer:)", re.DOTALL
)


@dataclass
class Hesitation(LanguageModel):
    strength: float
    key_share: float
    seed: int

    def score_trees(self, trees: Sequence[Tree], examples: Sequence[Example]) -> list[np.ndarray]:
        twins = zip(trees, self.encoder.trees(self.hesitant(examples)), strict=True)
        hesitant = {tree: Tree(twin.prefix, tree.branches) for tree, twin in twins}

        def contrasted(window: list[Tree]) -> Tensor:
            first, second = self.engine.predict([hesitant[tree] for tree in window]), self.engine.predict(window)
            targets = torch.from_numpy(first.targets).to(first.states.device).split(self.engine.head.chunk)
            chunks = zip(first.distributions(), second.distributions(), targets, strict=True)
            return first.sums(torch.cat([self._combine(h, p).gather(1, ids[:, None])[:, 0] for h, p, ids in chunks]))

        return self.engine.per_tree(trees, contrasted)

    def views(self, examples: Sequence[Example]) -> tuple[list[View], Callable[..., Tensor]]:
        return [View(self.encoder.prompts(each)) for each in (self.hesitant(examples), examples)], self._combine

    def hesitant(self, examples: Sequence[Example]) -> list[Example]:
        """The examples with a `Pondering:` line after each question, the primer's included."""
        found = [self._questions(example) for example in examples]
        keys = self._keys(sorted({text for each in found for text, _ in each}))
        results = []
        for example, questions in zip(examples, found, strict=True):
            prompt = example.prompt
            for text, end in reversed(questions):
                prompt = f"{prompt[:end]}\nPondering: {keys[text]}{prompt[end:]}"
            results.append(replace(example, prompt=prompt))
        return results

    def _combine(self, hesitant: Tensor, plain: Tensor) -> Tensor:
        return torch.lerp(plain, hesitant, 1 + self.strength).log_softmax(-1)

    def _questions(self, example: Example) -> list[tuple[str, int]]:
        """Each question in the prompt, with the place where its key tokens go."""
        if not example.chat:
            return [(match[1], match.end()) for match in _ASKED.finditer(example.prompt)]
        marker = "ralfit-question"
        turns = [
            {"role": role, "content": text} for role, text in (("user", "a"), ("assistant", "b"), ("user", marker))
        ]
        (first, closing), (later, _) = (self.encoder.chat(each).split(marker) for each in (turns[2:], turns))
        header = first[len(first) - shared_length([*map(ord, first[::-1])], [*map(ord, later[::-1])]) :]
        before = example.prompt.removesuffix(closing)
        return [(before.rpartition(header)[2] if header else before, len(before))]

    def _keys(self, texts: list[str]) -> dict[str, str]:
        if self.engine.seq2seq:  # its decoder reads the question with nothing to go on
            sequences = [(self.encoder.tokenizer.eos_token_id, *tokens) for tokens in self.encoder.encode(texts)]
        else:
            sequences = self.encoder.prompts([Example(text, ()) for text in texts])
        trees = {text: Tree(each[:1], (each[1:],)) for text, each in zip(texts, sequences, strict=True) if each[1:]}

        def per_token(window: list[Tree]) -> Sequence[Tensor]:
            predictions = self.engine.predict(window)
            return predictions.log_probs().cpu().split(predictions.lengths.tolist())

        with as_detail():
            values = [each for _, part in self.engine.windows(list(trees.values()), per_token) for each in part]
        keys = {text: text for text in texts}
        for (text, tree), log_probs in zip(trees.items(), values, strict=True):
            wanted = self.key_share * len(log_probs)
            pool = log_probs.argsort(stable=True)[: max(1, int(POOL * wanted))].tolist()
            drawn = sorted(random.Random(f"{self.seed} {text}").sample(pool, max(1, int(wanted))))
            keys[text] = self.encoder.decode([tree.branches[0][index] for index in drawn]).strip()
        return keys


@contextmanager
def applied(lm: LanguageModel, folder: Path, strength: float, key_share: float, seed: int) -> Iterator[LanguageModel]:
    yield Hesitation(lm.engine, lm.encoder, strength, key_share, seed)
