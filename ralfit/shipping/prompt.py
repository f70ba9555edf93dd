"""The prompt that an adapter was trained under, for its card and as an Ollama template."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ralfit.data.question import Question
from ralfit.model.control_tokens import BREAK
from ralfit.model.encoding import Encoder
from ralfit.shipping.gguf_adapter import FILE

_SYSTEM, _FIRST, _ANSWER, _LAST = "ralfit-system", "ralfit-first", "ralfit-answer", "ralfit-last"


def placeholder_question(questions: Sequence[Question]) -> Question:
    """Shows the questions' form and none of their content, except for a system prompt that they all share."""
    example = next((question for question in questions if question.context), questions[0])
    shared = len({question.system for question in questions}) == 1
    return replace(
        example,
        text="{question}",
        context="{context}" if example.context else "",
        system=example.system if shared else "",
        true=(),
        false=(),
        history=(),
        options=(),
    )


def modelfile(encoder: Encoder, style: str, system: str) -> str:
    """Ollama reads no Jinja, and would guess a template. This one is cut from prompts that the model's own renders."""

    def rendered(system: str, *history: tuple[str, str]) -> str:
        prompt = encoder.render(Question("", "", _LAST, (), (), system=system, history=history), style).prompt
        return prompt.removeprefix(encoder.tokenizer.decode(encoder.bos))  # Ollama adds that itself

    opening, closing = rendered(system).split(_LAST)
    before_system, after_system = rendered(_SYSTEM).partition(_LAST)[0].split(_SYSTEM)
    exchange = rendered("", ("user", _FIRST), ("assistant", _ANSWER)).partition(_FIRST)[2].partition(_LAST)[0]
    before_answer, after_answer = exchange.split(_ANSWER)
    template = [
        "{{ if .System }}", _literal(before_system), "{{ .System }}", _literal(after_system),
        "{{ else }}", _literal(opening), "{{ end }}",
        "{{ range .Messages }}",
        '{{ if eq .Role "user" }}{{ .Content }}',
        '{{ else if eq .Role "assistant" }}', _literal(before_answer), "{{ .Content }}", _literal(after_answer),
        "{{ end }}{{ end }}", _literal(closing),
    ]  # fmt: skip
    stop = encoder.template.end_of_turn.strip() if style == "chat" else "\n"
    lines = [
        "# FROM may also name a GGUF file or an Ollama model, if that is the same base model.",
        "FROM ./base",
        f"ADAPTER ./{FILE}",
        f'TEMPLATE """{"".join(template)}"""',
        f'PARAMETER stop """{stop}"""',
        "# The adapter was measured on greedy answers.",
        "PARAMETER temperature 0",
        "PARAMETER repeat_penalty 1",
    ]
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    """As a Go string, in which neither braces nor quotes mean anything to the template or to the Modelfile."""
    quoted = json.dumps(text.replace(BREAK, ""), ensure_ascii=False)[1:-1].replace(r"\"", r"\u0022")
    return f'{{{{ "{quoted}" }}}}'
