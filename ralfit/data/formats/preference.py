"""Preference pairs in TRL's, Alpaca's and ShareGPT's layouts.

TRL's own helpers import torch, which takes longer than a whole `data check`; a test holds this file to their results.
"""

import os.path
import re
from typing import Any

from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.limits import MAX_ANSWER_CHARS
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, UnusableRow, quoted

Turn = tuple[str, str]

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # Anthropic's transcripts
_CONVERSATION_IN_CELL = re.compile(r"""\[?\s*\{\s*["'](role|content|from|value)["']""")


class Preference(Format):
    name = "preference"

    @staticmethod
    def matches(layout: Layout) -> bool:
        return layout.has("incorrect") and plain(layout.column("correct")).startswith("chosen")

    def read(self, row: Row) -> Entry:
        asked, good, bad = (self.layout.column(role) for role in ("question", "correct", "incorrect"))
        chosen, rejected = (_turns(row[column], column, "assistant") for column in (good, bad))
        if chosen[:-1] != rejected[:-1]:
            raise UnusableRow("the two conversations differ before their last turn")
        if chosen[-1][0] != "assistant" or rejected[-1][0] != "assistant":
            raise UnusableRow("the conversation does not end with the assistant's answer")
        lead, true, false = chosen[:-1], chosen[-1][1], rejected[-1][1]
        if asked:
            prompt = _turns(row[asked], asked, "user")
            lead = lead if prompt[0] in lead else prompt + lead  # UltraFeedback repeats the prompt in both answers
        elif not lead:
            question, true, false = _split_shared_start(true, false, good)
            lead = [("user", question)]
        *earlier, (role, question) = _alpaca_history(row, self.layout.column("history")) + lead
        if role != "user":
            raise UnusableRow("the prompt does not end with the user's turn")
        return Entry(
            question,
            [cells.text(true, good, MAX_ANSWER_CHARS)],
            [cells.text(false, bad, MAX_ANSWER_CHARS)],
            system="\n\n".join(content for role, content in earlier if role == "system"),
            history=tuple(turn for turn in earlier if turn[0] != "system"),
        )


def _turns(value: Any, column: str, speaker: str) -> list[Turn]:
    """At least one turn. Bare text is one turn of `speaker`."""
    if isinstance(value, str) and _CONVERSATION_IN_CELL.match(value):
        value = cells.structured(value, column)
    if isinstance(value, dict | list):
        messages = [value] if isinstance(value, dict) else value
        return [_turn(message, column) for message in messages] or [(speaker, "")]
    said = cells.text(value, column)
    if not (said.startswith("Human:") and "\n\nAssistant:" in said):
        return [(speaker, said)]
    parts = _SPEAKER.split(said.removesuffix("\n\nAssistant:") if speaker == "user" else said)[1:]
    return [_turn({"role": who, "content": what}, column) for who, what in zip(parts[::2], parts[1::2], strict=True)]


def _turn(message: Any, column: str) -> Turn:
    for who, what in (("role", "content"), ("from", "value")):
        if isinstance(message, dict) and who in message and what in message:
            role = cells.text(message[who], column).lower()
            role = _ROLES.get(role, role)
            if role not in ("system", "user", "assistant"):
                raise UnusableRow(f"a turn has the role {quoted(role)}")
            return role, cells.text(message[what], column)
    raise CellError(column, f"expected text or messages with a role and content, got {quoted(message)}")


def _alpaca_history(row: Row, column: str) -> list[Turn]:
    pairs = cells.structured(row.get(column), column) or []
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise CellError(column, f"expected a list of [question, answer] pairs, got {quoted(pairs)}")
    speakers = ("user", "assistant")
    return [(role, cells.text(said, column)) for pair in pairs for role, said in zip(speakers, pair, strict=True)]


def _split_shared_start(chosen: str, rejected: str, column: str) -> tuple[str, str, str]:
    """Cut after a question mark, line or word, not where the texts part: "blue" and "black" share "bl"."""
    if chosen == rejected or not chosen or not rejected:
        raise UnusableRow("chosen and rejected are the same, or one is empty")
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071 (these are not paths)
    cut = max(shared.rfind("?"), shared.rfind("\n")) + 1 or shared.rfind(" ") + 1
    if not cut:
        raise CellError(
            column, "shares no prompt with the rejected text; name it with --set data.columns.question=NAME"
        )
    return chosen[:cut].strip(), chosen[cut:], rejected[cut:]
