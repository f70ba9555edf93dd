"""ralfit's engine as a model of lm_eval."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from lm_eval.api.model import LM

from ralfit.data.prompts import Example
from ralfit.engine.generation import generate
from ralfit.engine.packing import Tokens, Tree
from ralfit.errors import InputError
from ralfit.model.language_model import LanguageModel
from ralfit.progress import notice

DEFAULT_TOKENS = 256  # lm_eval's


class EngineLM(LM):
    def __init__(self, lm: LanguageModel, greedy_tasks: Collection[str] = ()) -> None:
        """Only `greedy_tasks` are told whether a continuation is the greedy one, since that costs another pass."""
        super().__init__()
        self.lm, self.greedy_tasks = lm, greedy_tasks
        self.context = lm.engine.limits.context

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        """One tree for each distinct context, and one call of the engine for all of them."""
        pairs = [_space_moved(*request.args) for request in requests]
        answers: dict[str, dict[str, None]] = defaultdict(dict)
        for context, continuation in pairs:
            answers[context][continuation] = None
        examples = [self._example(context, tuple(each)) for context, each in answers.items()]
        trees = self.lm.encoder.trees(examples)
        prefixes = self._fitted([tree.prefix for tree in trees], [max(map(len, tree.branches)) for tree in trees])
        trees = [Tree(prefix, tree.branches) for prefix, tree in zip(prefixes, trees, strict=True)]
        scores = {
            (context, answer): float(score)
            for context, values in zip(answers, self.lm.score_trees(trees, examples), strict=True)
            for answer, score in zip(answers[context], values, strict=True)
        }
        asked = {pair[0] for pair, each in zip(pairs, requests, strict=True) if each.task_name in self.greedy_tasks}
        greedy = self._greedy({c: (e, t) for c, e, t in zip(answers, examples, trees, strict=True) if c in asked})
        return [(scores[pair], pair in greedy) for pair in pairs]

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        """Always greedy."""
        groups, texts = defaultdict(list), {}
        for number, request in enumerate(requests):
            until = request.args[1].get("until") or ()
            stops = (until,) if isinstance(until, str) else tuple(filter(None, until))
            groups[stops, request.args[1].get("max_gen_toks", DEFAULT_TOKENS)].append(number)
        for (stops, limit), numbers in groups.items():
            examples = [self._example(requests[number].args[0], ()) for number in numbers]
            for number, tokens in zip(numbers, self._continuations(examples, limit, stops), strict=True):
                text = self.lm.encoder.decode(tokens)
                texts[number] = text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
        return [texts[number] for number in range(len(requests))]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        raise InputError(f"{requests[0].task_name} measures perplexity, which has no score per item to compare")

    def _example(self, context: str, answers: tuple[str, ...]) -> Example:
        tokenizer = self.lm.encoder.tokenizer
        return Example(context or tokenizer.bos_token or tokenizer.eos_token, answers, chat=not context)

    def _fitted(self, prompts: Sequence[Tokens], answer_lengths: Sequence[int]) -> list[Tokens]:
        """Cut from the left, as lm_eval does."""
        rooms = [max(1, self.context - length) for length in answer_lengths]
        if cut := sum(len(prompt) > room for prompt, room in zip(prompts, rooms, strict=True)):
            notice(f"{cut} benchmark prompts lost their start, since the model reads at most {self.context} tokens.")
        return [prompt[-room:] for prompt, room in zip(prompts, rooms, strict=True)]

    def _greedy(self, asked: dict[str, tuple[Example, Tree]]) -> set[tuple[str, str]]:
        if not asked:
            return set()
        longest = max(len(branch) for _, tree in asked.values() for branch in tree.branches)
        outputs = self._continuations([example for example, _ in asked.values()], longest, ())
        return {
            (context, answer)
            for (context, (example, tree)), output in zip(asked.items(), outputs, strict=True)
            for answer, branch in zip(example.answers, tree.branches, strict=True)
            if output[: len(branch)] == branch
        }

    def _continuations(self, examples: Sequence[Example], limit: int, stops: Sequence[str]) -> list[Tokens]:
        encoder = self.lm.encoder
        views, combine = self.lm.views(examples)
        views = [view._replace(prompts=self._fitted(view.prompts, [limit] * len(examples))) for view in views]

        def ends(token: int) -> bool:
            return token == encoder.tokenizer.eos_token_id or any(stop in encoder.decode([token]) for stop in stops)

        return generate(self.lm.engine, views, limit, ends, combine)


def _space_moved(context: str, continuation: str) -> tuple[str, str]:
    """Tokenizers join a space to the word after it."""
    kept = context.rstrip()
    return kept, context[len(kept) :] + continuation
