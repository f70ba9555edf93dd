"""Conversations in a cell: lists of messages as TRL, ShareGPT and OpenAI write them, or a transcript."""

import re
from typing import Any

from ralfit.data.limits import MAX_ANSWER_CHARS
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, UnusableRow, quoted

Turn = tuple[str, str]

_ROLES = {"human": "user", "developer": "system"} | dict.fromkeys(["gpt", "model", "bot", "ai"], "assistant")
_TOOL_ROLES = ("tool", "function", "function_call", "tool_call", "tool_response", "observation")
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # Anthropic's transcripts
_WRITTEN_OUT = re.compile(r"""\s*\[?\s*\{.*?["'](role|from)["']\s*:""", re.DOTALL)
# Opens with a marker for the user's or the system's turn, or is wrapped as [INST] ... [/INST] is.
_RENDERED = re.compile(
    r"(?:<[^<>\s]+>\s*)*(?:<[^<>\s]+>(?:user|system)(?:\n|<[|｜])|<[|｜](?i:\w*(?:user|system)\w*)[|｜]>"
    r"|\[INST\]|\[([A-Z_]+)\].*\[/\1\]$)",
    re.DOTALL,
)
# Ends by giving the assistant its turn.
_HANDS_OVER = re.compile(
    r"(?i)(?:>\s*(?:assistant|model)|<[|｜]\w*assistant\w*[|｜]>|\[/INST\]|\n(?:### Response|(?:### )?Assistant):)"
    r"\s*(?:<[^<>\s]+>\s*)*$"
)
_TOOL_TEXT = ("<tool_call>", "[TOOL_CALLS]", "<functioncall>", "<|python_tag|>")


def messages(value: Any, column: str) -> list[Any] | None:
    """The cell's messages, also where they were saved as text. None if it holds no conversation."""
    if isinstance(value, str):
        value = cells.structured(value, column) if _WRITTEN_OUT.match(value) else None
    if isinstance(value, dict):
        value = value.get("messages") or value.get("conversations") or [value]
    first = value[0] if isinstance(value, list) and value and isinstance(value[0], dict) else {}
    return value if "role" in first or ("from" in first and "value" in first) else None


def turns(value: Any, column: str, speaker: str) -> list[Turn]:
    """At least one turn. Bare text is one turn of `speaker`."""
    if listed := messages(value, column):
        return [_turn(message, column) for message in listed]
    said = cells.text("" if value == [] else value, column)
    if not (said.startswith("Human:") and "\n\nAssistant:" in said):
        return [_checked(speaker, said, column)]
    parts = _SPEAKER.split(said.removesuffix("\n\nAssistant:") if speaker == "user" else said)[1:]
    return [_turn({"role": who, "content": what}, column) for who, what in zip(parts[::2], parts[1::2], strict=True)]


def reply(value: Any, column: str) -> str:
    """An answer given as text, or as the assistant's one message."""
    if not messages(value, column):
        return cells.answer(value, column)
    (role, content), *others = turns(value, column, "assistant")
    if others or role != "assistant":
        raise UnusableRow("the answer is not one turn of the assistant")
    return cells.text(content, column, MAX_ANSWER_CHARS)


def _turn(message: Any, column: str) -> Turn:
    who, what = ("role", "content") if isinstance(message, dict) and message.get("role") else ("from", "value")
    if not isinstance(message, dict) or who not in message:
        raise CellError(column, f"expected text or messages with a role and content, got {quoted(message)}")
    role, content = cells.text(message[who], column).lower(), message.get(what)
    role = _ROLES.get(role, role)
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    kinds = {str(part.get("type")) for part in parts}
    if role in _TOOL_ROLES or message.get("tool_calls") or message.get("function_call") or "tool" in "".join(kinds):
        raise UnusableRow("the conversation holds a tool call")
    if role not in ("system", "user", "assistant"):
        raise UnusableRow(f"a turn has the role {quoted(role)}")
    if what not in message:
        raise CellError(column, f"expected text or messages with a role and content, got {quoted(message)}")
    if others := sorted(kinds - {"text", "input_text", "output_text"}):
        raise UnusableRow(f"a turn holds {quoted(others[0])}, which is not text")
    texts = [part.get("text") for part in parts] or [content]
    return _checked(role, "\n".join(cells.text(text, column) for text in texts), column)


def _checked(role: str, said: str, column: str) -> Turn:
    if _RENDERED.match(said) or (role == "user" and _HANDS_OVER.search(said[-100:])):
        raise CellError(column, "is already rendered by a chat template; give the bare text, or a list of messages")
    if role == "assistant" and said.startswith(_TOOL_TEXT):
        raise UnusableRow("the conversation holds a tool call")
    return role, said
