"""The boundary between text and tokens."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from jinja2 import TemplateError

from ralfit.data.prompts import Example, free_text
from ralfit.data.question import Question
from ralfit.engine.packing import Tokens, Tree, shared_length
from ralfit.errors import InputError

TAIL = 48  # characters of the prompt that are encoded again with each answer
BATCH = 512


class Encoder:
    def __init__(self, tokenizer: Any, seq2seq: bool = False) -> None:
        self.tokenizer, self.seq2seq = tokenizer, seq2seq
        bos = tokenizer.bos_token_id
        self.bos: Tokens = (bos,) if bos is not None and tokenizer("a")["input_ids"][0] == bos else ()
        self._piece = cache(lambda token: tokenizer.decode([token]))

    def render(self, question: Question, style: str, answers: Sequence[str] | None = None) -> Example:
        return free_text(question, style, self.chat, answers)

    def labelled(self, questions: Sequence[Question], style: str, answers: int) -> tuple[list[Tree], list[bool]]:
        """For probes: up to `answers` true answers, as many false ones after them, and whether each branch is true."""
        examples, labels = [], []
        for question in questions:
            count = min(answers, len(question.true), len(question.false))
            examples.append(self.render(question, style, question.true[:count] + question.false[:count]))
            labels += [True] * count + [False] * count
        return self.trees(examples), labels

    def chat(self, messages: list[dict[str, str]], reply: bool = True) -> str:
        if not self.tokenizer.chat_template:
            raise InputError("the prompt style is chat, and this model has no chat template")
        try:
            return self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=reply)
        except TemplateError as error:
            raise InputError(f"the model's chat template rejects the conversation: {error}") from None

    def trees(self, examples: Sequence[Example], terminated: bool = False) -> list[Tree]:
        """Prompt and answer are encoded together, as the model would meet them. `terminated` ends each answer."""
        trees = []
        for start in range(0, len(examples), BATCH):
            trees += self._trees(examples[start : start + BATCH], terminated)
        return trees

    def prompts(self, examples: Sequence[Example]) -> list[Tokens]:
        encoded = self.encode([example.prompt for example in examples], special=self.seq2seq)
        return [
            tokens if example.chat or self.seq2seq else self.bos + tokens
            for example, tokens in zip(examples, encoded, strict=True)
        ]

    def encode(self, texts: Sequence[str], special: bool = False) -> list[Tokens]:
        if not texts:
            return []
        encoded = self.tokenizer(list(texts), add_special_tokens=special, return_attention_mask=False, verbose=False)
        return [tuple(tokens) for tokens in encoded["input_ids"]]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def ends_answer(self, token: int, chat: bool) -> bool:
        if token == self.tokenizer.eos_token_id:
            return True
        return (token,) == self._end_of_turn[-1:] if chat else "\n" in self._piece(token)

    @cached_property
    def _end_of_turn(self) -> Tokens:
        marker = "ralfit-answer"
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": marker}]
        return self.encode([self.chat(turns, reply=False).partition(marker)[2].rstrip()])[0]

    def _terminator(self, chat: bool) -> Tokens:
        eos = self.tokenizer.eos_token_id
        return (chat and self._end_of_turn) or (() if eos is None else (eos,))

    def _trees(self, examples: Sequence[Example], terminated: bool) -> list[Tree]:
        # A long primer is not encoded again for every answer: only its end can merge with one.
        tails = ["" if self.seq2seq else example.prompt[-TAIL:] for example in examples]
        texts = [tail + answer for tail, each in zip(tails, examples, strict=True) for answer in ("", *each.answers)]
        encoded = iter(self.encode([text.strip() for text in texts] if self.seq2seq else texts))
        trees = []
        for example, prompt in zip(examples, self.prompts(examples), strict=True):
            tail, *wholes = (next(encoded) for _ in range(len(example.answers) + 1))
            kept = min((shared_length(tail, whole) for whole in wholes), default=len(tail))
            merged = len(tail) - kept
            if not self.seq2seq and (kept < 2 or prompt[-merged - 2 :] != tail[-merged - 2 :]):
                wholes = self.prompts([Example(example.prompt + each, (), example.chat) for each in example.answers])
                kept = min((shared_length(prompt, whole) for whole in wholes), default=len(prompt))
                merged = len(prompt) - kept
            end = self._terminator(example.chat) if terminated else ()
            branches = [whole[kept:] for whole in wholes]
            branches = [branch if end and branch[-len(end) :] == end else branch + end for branch in branches]
            if merged == len(prompt) or not all(branches):
                raise InputError(f"the tokenizer leaves nothing of an answer to {example.prompt[-80:]!r}")
            trees.append(Tree(prompt[: len(prompt) - merged], tuple(branches)))
        return trees
