"""Keeps users' text from being read as a model's control tokens, such as `<|im_end|>`."""

import re
from typing import Any

BREAK = "\ufdd0"  # a noncharacter: no token spans it, and it is never encoded itself
THINK, END_THINK = "<think>", "</think>"
_MARKUP = re.compile(r"[<\[]\S+[>\]]")
_OPENING = re.compile(r"(?s).\W*(?=.)")  # `<|`, after which most tokenizers would split anyway


class ControlTokens:
    def __init__(self, tokenizer: Any) -> None:
        # Some role markers, such as DeepSeek's, are added to the vocabulary without being flagged as special.
        added = tokenizer.added_tokens_decoder.values()
        names = {token.content for token in added if token.special or _MARKUP.fullmatch(token.content)}
        self.names = names | set(tokenizer.all_special_tokens)
        # Templates take a message apart at the thinking tags, whether or not those are tokens.
        longest_first = sorted(self.names | {THINK, END_THINK}, key=lambda name: (-len(name), name))
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def escape(self, text: str) -> str:
        """The text with a break inside everything that spells a control token."""
        return self._pattern.sub(lambda found: _OPENING.sub(rf"\g<0>{BREAK}", found[0], count=1), text)

    def find(self, text: str) -> list[re.Match[str]]:
        return [found for found in self._pattern.finditer(text) if found[0] in self.names]
