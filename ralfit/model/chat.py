"""A conversation as the model's own chat template renders it, with thinking off and on a fixed date."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from ralfit.data.prompts import Example, Turn
from ralfit.engine.packing import shared_length
from ralfit.errors import InputError
from ralfit.model.control_tokens import END_THINK, THINK, ControlTokens

DATE = datetime(2024, 7, 26)  # what Llama's templates print when they have no clock
_DATE_FIELDS = {
    field: DATE.strftime(field) for code in "aAbBcdDeFHIjmMpSTuwxXyY" for field in (f"%{code}", f"%-{code}")
}
# transformers hands a template plain values only, so its clock is replaced in the template's own language.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for field, value in date_fields.items() %}{% set date.text = date.text.replace(field, value) %}{% endfor %}"
    "{{ date.text }}{% endmacro %}"
)
_SYSTEM, _QUESTION, _ANSWER, _FOLLOW_UP = "ralfit-system", "ralfit-question", "ralfit-answer", "ralfit-follow-up"
_EXCHANGE = (("user", _QUESTION), ("assistant", _ANSWER))
_THOUGHT = re.compile(rf"(?s)\s*{THINK}(.*?){END_THINK}(.*)")
_EMPTY_THOUGHT = re.compile(rf"({THINK}\s*)?{END_THINK}\s*$")


class ChatTemplate:
    """Raises InputError if the tokenizer has no template, or one that cannot render a question and its answer."""

    def __init__(self, tokenizer: Any, control: ControlTokens, end_tokens: Collection[str]) -> None:
        if not tokenizer.chat_template:
            raise InputError("the prompt style is chat, and this model has no chat template")
        self.tokenizer, self.control = tokenizer, control
        self._source = tokenizer.get_chat_template()
        self._options: dict[str, object] = {"enable_thinking": False}
        if "strftime_now" in self._source:
            self._source = _STOPPED_CLOCK + self._source
            self._options |= {"date_fields": _DATE_FIELDS}
        self._in_parts = False
        self._in_parts = not self._shows(_EXCHANGE)  # some multimodal templates read only lists of typed parts
        if not self._shows(_EXCHANGE):
            self._in_parts = False
            self._render(_EXCHANGE)
            raise InputError("the model's chat template leaves out the question or its answer")
        self._takes_system = self._shows((("system", _SYSTEM), *_EXCHANGE))
        self._after_answer = self._render(_EXCHANGE).partition(_ANSWER)[2]
        self.end_of_turn = self._end_of_turn(end_tokens)

    def __call__(self, turns: Sequence[Turn], answers: Sequence[str] = ()) -> Example:
        """The prompt is what the template puts before an answer, and so holds any role marker or closed thought.

        The template's own generation prompt may stop short of those, or leave a thought open.
        """
        turns = [(role, self.control.escape(text)) for role, text in self._with_system(turns)]
        opening = self._render([*turns, ("assistant", _ANSWER)]).rpartition(_ANSWER)[0]
        wholes = [self._answered(turns, opening, answer) for answer in answers]
        shared = min((shared_length(opening, whole) for whole in wholes), default=len(opening))
        prompt = opening[:shared].rstrip(" ")  # a tokenizer joins a space to the word after it
        return Example(prompt, tuple(whole[len(prompt) :] for whole in wholes), chat=True)

    def _answered(self, turns: list[Turn], opening: str, answer: str) -> str:
        """The conversation up to the answer's last character."""
        escape = self.control.escape
        thought = _THOUGHT.fullmatch(answer)
        content = f"{THINK}{escape(thought[1])}{END_THINK}{escape(thought[2])}" if thought else escape(answer)
        whole = self._render([*turns, ("assistant", content)]).removesuffix(self._after_answer)
        if thought:
            # Some templates drop an answer's own thought, and some put an empty one before it.
            before = _EMPTY_THOUGHT.sub("", opening)
            if any(whole.count(tag) != before.count(tag) + 1 for tag in (THINK, END_THINK)) or (
                escape(thought[1]).strip() not in whole
            ):
                return before + content
        return whole

    def _with_system(self, turns: Sequence[Turn]) -> Sequence[Turn]:
        """Where the template refuses a system turn or drops it, its text joins the first user turn."""
        if self._takes_system or turns[0][0] != "system":
            return turns
        (_, system), (role, first), *others = turns
        return [(role, f"{system}\n\n{first}"), *others] if role == "user" else [("user", system), *turns[1:]]

    def _end_of_turn(self, end_tokens: Collection[str]) -> str:
        """What follows an answer, up to the token on which a server stops."""
        after = self._after_answer
        if not after.strip():  # GLM's turn is ended by the next one's role marker
            after = self._render([*_EXCHANGE, ("user", _FOLLOW_UP)]).partition(_ANSWER)[2].partition(_FOLLOW_UP)[0]
        markers = self.control.find(after)
        if ends := [marker for marker in markers if marker[0] in end_tokens] or markers:
            return after[: ends[0].end()]
        return self._after_answer.rstrip() + (self.tokenizer.eos_token or "")

    def _shows(self, turns: Sequence[Turn]) -> bool:
        try:
            text = self._render(turns)
        except InputError:
            return False
        return all(content in text for _, content in turns)

    def _render(self, turns: Sequence[Turn]) -> str:
        messages = [
            {"role": role, "content": [{"type": "text", "text": text}] if self._in_parts else text}
            for role, text in turns
        ]
        try:
            return self.tokenizer.apply_chat_template(
                messages, chat_template=self._source, tokenize=False, **self._options
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"the model's chat template rejects the conversation: {error}") from None
