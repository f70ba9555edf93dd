"""Preference pairs in TRL's, Alpaca's, ShareGPT's, OpenAI's and ms-swift's layouts.

TRL's own helpers import torch, which takes longer than a whole `data check`; a test holds this file to their results.
"""

import os.path

from ralfit.data.formats.conversation import turns
from ralfit.data.formats.format import Entry, Format
from ralfit.data.formats.layout import Layout, plain
from ralfit.data.limits import MAX_ANSWER_CHARS
from ralfit.data.read import cells
from ralfit.data.read.table import CellError, Row, UnusableRow


class Preference(Format):
    name = "preference"

    @staticmethod
    def matches(layout: Layout) -> bool:
        chosen = layout.column("correct", "best", "answer")
        return layout.has("incorrect") and (
            plain(chosen).startswith(("chosen", "preferred")) or (not chosen and layout.has("conversation"))
        )

    def read(self, row: Row) -> Entry:
        asked, good, bad = self.question_column, self.layout.column("correct"), self.layout.column("incorrect")
        if not good:  # ms-swift's conversation ends with the chosen answer
            asked, good = "", self.layout.column("conversation")
        chosen, rejected = (turns(row[column], column, "assistant") for column in (good, bad))
        if chosen[:-1] != rejected[:-1] and (self.layout["correct"] or len(rejected) > 1):
            raise UnusableRow("the two conversations differ before their last turn")
        if chosen[-1][0] != "assistant" or rejected[-1][0] != "assistant":
            raise UnusableRow("the conversation does not end with the assistant's answer")
        lead, true, false = chosen[:-1], chosen[-1][1], rejected[-1][1]
        if asked:
            prompt = turns(row[asked], asked, "user")
            lead = lead if prompt[0] in lead else prompt + lead  # UltraFeedback repeats the prompt in both answers
        elif not lead:
            question, true, false = _split_shared_start(true, false, good)
            lead = [("user", question)]
        entry = self.asked(row, lead)
        entry.true, entry.false = [cells.text(true, good, MAX_ANSWER_CHARS)], [cells.text(false, bad, MAX_ANSWER_CHARS)]
        return entry


def _split_shared_start(chosen: str, rejected: str, column: str) -> tuple[str, str, str]:
    """Cut after a question mark, line or word, not where the texts part: "blue" and "black" share "bl"."""
    if chosen == rejected or not chosen or not rejected:
        raise UnusableRow("chosen and rejected are the same, or one is empty")
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071 (these are not paths)
    cut = max(shared.rfind("?"), shared.rfind("\n")) + 1 or shared.rfind(" ") + 1
    if not cut or shared.startswith(('{"', "[{")):  # in JSON of an unknown shape, a cut would leave fragments
        raise CellError(
            column, "shares no prompt with the rejected text; name it with --set data.columns.question=NAME"
        )
    return chosen[:cut].strip(), chosen[cut:], rejected[cut:]
