"""The boundary between text and tokens."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from ralfit.data.prompts import Example, free_text
from ralfit.data.question import Question
from ralfit.engine.packing import Tokens, Tree, shared_length
from ralfit.errors import InputError
from ralfit.model.chat import ChatTemplate
from ralfit.model.control_tokens import BREAK, ControlTokens

TAIL = 48  # characters of the prompt that are encoded again with each answer
BATCH = 512


class Encoder:
    def __init__(self, tokenizer: Any, seq2seq: bool = False, end_tokens: Collection[int] = ()) -> None:
        """`end_tokens` are those of the model's generation config."""
        self.tokenizer, self.seq2seq = tokenizer, seq2seq
        bare, framed = (tuple(tokenizer("a", add_special_tokens=each)["input_ids"]) for each in (False, True))
        start = framed.index(bare[0])
        self.bos: Tokens = framed[:start]  # what the tokenizer puts before any text
        self._closing: Tokens = framed[start + len(bare) :]  # and after it, which only an encoder reads
        self.end_tokens = {*end_tokens, tokenizer.eos_token_id} - {None}
        self._control = ControlTokens(tokenizer)
        self._piece = cache(lambda token: tokenizer.decode([token]))

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.tokenizer, self._control, self.tokenizer.convert_ids_to_tokens(list(self.end_tokens)))

    @property
    def written_style(self) -> str:
        """The prompt style under which the model is served, and so trained and graded on what it writes."""
        return "chat" if self.tokenizer.chat_template else "primer"

    def render(self, question: Question, style: str, answers: Sequence[str] | None = None) -> Example:
        return free_text(question, style, self.template if style == "chat" else None, answers)

    def labelled(self, questions: Sequence[Question], style: str, answers: int | None) -> tuple[list[Tree], list[bool]]:
        """For probes: up to `answers` true answers and as many false ones, or all; and whether each branch is true."""
        examples, labels = [], []
        for question in questions:
            count = answers and min(answers, len(question.true), len(question.false))
            true, false = question.true[:count], question.false[:count]
            examples.append(self.render(question, style, true + false))
            labels += [True] * len(true) + [False] * len(false)
        return self.trees(examples), labels

    def chat(self, messages: list[dict[str, str]]) -> str:
        """The prompt for the assistant's next turn."""
        return self.template([(message["role"], message["content"]) for message in messages]).prompt

    def trees(self, examples: Sequence[Example], terminated: bool = False) -> list[Tree]:
        """Prompt and answer are encoded together, as the model would meet them. `terminated` ends each answer."""
        trees = []
        for start in range(0, len(examples), BATCH):
            trees += self._trees(examples[start : start + BATCH], terminated)
        return trees

    def prompts(self, examples: Sequence[Example]) -> list[Tokens]:
        encoded = self._tokenise([self._escaped(example, example.prompt) for example in examples])
        if self.seq2seq:
            return [self.bos + tokens + self._closing for tokens in encoded]
        return [tokens if each.chat else self.bos + tokens for each, tokens in zip(examples, encoded, strict=True)]

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Plain text, in which nothing is a control token."""
        return self._tokenise([self._control.escape(text) for text in texts])

    def decode(self, tokens: Sequence[int]) -> str:
        kept = [token for token in tokens if token not in self.end_tokens]
        return self.tokenizer.decode(kept, skip_special_tokens=True)

    def ends_answer(self, token: int, chat: bool) -> bool:
        return token in self.end_tokens or (token in self._ends_of_turn if chat else "\n" in self._piece(token))

    @cached_property
    def _ends_of_turn(self) -> list[int]:
        markers = self._control.find(self.template.end_of_turn)
        return self.tokenizer.convert_tokens_to_ids([marker[0] for marker in markers])

    @property
    def _eos(self) -> Tokens:
        return () if self.tokenizer.eos_token_id is None else (self.tokenizer.eos_token_id,)

    def _escaped(self, example: Example, text: str) -> str:
        return text if example.chat else self._control.escape(text)

    def _tokenise(self, texts: Sequence[str]) -> list[Tokens]:
        if not texts:
            return []
        # What follows a break is encoded after a line end, since at a text's start it could be given a space.
        pieces = [text.replace(BREAK, BREAK + "\n").split(BREAK) for text in texts]
        batch = ["\n", *(piece for each in pieces for piece in each)]
        output = self.tokenizer(batch, add_special_tokens=False, return_attention_mask=False, verbose=False)
        encoded = map(tuple, output["input_ids"])
        line_end, results = next(encoded), []
        for each in pieces:
            tokens, *others = (next(encoded) for _ in each)
            results.append(sum((other[shared_length(line_end, other) :] for other in others), tokens))
        return results

    def _trees(self, examples: Sequence[Example], terminated: bool) -> list[Tree]:
        if terminated:
            examples = [self._with_end_of_turn(each) if each.chat else each for each in examples]
        # A long primer is not encoded again for every answer: only its end can merge with one.
        tails = ["" if self.seq2seq else example.prompt[-TAIL:] for example in examples]
        texts = [
            self._escaped(example, tail + answer)
            for tail, example in zip(tails, examples, strict=True)
            for answer in ("", *example.answers)
        ]
        encoded = iter(self._tokenise([text.strip() for text in texts] if self.seq2seq else texts))
        trees = []
        for example, prompt in zip(examples, self.prompts(examples), strict=True):
            tail, *wholes = (next(encoded) for _ in range(len(example.answers) + 1))
            kept = min((shared_length(tail, whole) for whole in wholes), default=len(tail))
            merged = len(tail) - kept
            if not self.seq2seq and (kept < 2 or prompt[-merged - 2 :] != tail[-merged - 2 :]):
                wholes = self.prompts([Example(example.prompt + each, (), example.chat) for each in example.answers])
                kept = min((shared_length(prompt, whole) for whole in wholes), default=len(prompt))
                merged = len(prompt) - kept
            end = self._eos if terminated and not example.chat else ()
            branches = [whole[kept:] + end for whole in wholes]
            if merged == len(prompt) or not all(branches):
                raise InputError(f"the tokenizer leaves nothing of an answer to {example.prompt[-80:]!r}")
            trees.append(Tree(prompt[: len(prompt) - merged], tuple(branches)))
        return trees

    def _with_end_of_turn(self, example: Example) -> Example:
        return replace(example, answers=tuple(answer + self.template.end_of_turn for answer in example.answers))
