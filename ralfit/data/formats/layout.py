"""Which column plays which role."""

import re
from collections.abc import Sequence

from ralfit.config.data import Columns
from ralfit.data.read.table import UnknownHeader, quoted

# Patterns over plain names, most telling first. The first that matches wins, and a column plays one role.
_ANSWERS = r"(answers?|responses?|options?|choices?)?\d*"
_PATTERNS = {
    "targets": ["mc[12]targets"],
    "best": ["bestanswer"],
    "correct": ["chosen(response|answer)?", f"(correct|right|true|good){_ANSWERS}"],
    "incorrect": [
        "rejected(response|answer)?",
        f"(incorrect|wrong|false|bad|hallucinated|distractors?){_ANSWERS}",
        "bestincorrectanswer",
    ],
    "options": ["choices", "options", "endings", r"(option|choice|answer|ending|sol|solution)([a-z]|\d+)", "[a-z]"],
    "question": [
        *("questions?", "questiontext", "questionstem", "prompt", "instruction", "query", "ctx", "conversations"),
        *("messages", "goal", "sentence", "statement", "claim", "userquery", "input"),
    ],
    "key": ["answerkey", "key", "gold", "answerindex", "label", "iscorrect", "target"],
    "answer": ["answers?", "completion", "response", "output"],
    "context": ["context", "knowledge", "passage", "article", "support", "input"],
    "system": ["system", "systemprompt"],
    "history": ["history"],
    "category": ["category", "subject", "topic", "activitylabel"],
}
_SEVERAL = ("targets", "correct", "incorrect", "options")


class Layout(dict[str, list[str]]):
    """The columns of each role."""

    def column(self, *roles: str) -> str:
        """The column of the first of these roles that has one, or ""."""
        for role in roles:
            if self[role]:
                return self[role][0]
        return ""

    def has(self, *roles: str) -> bool:
        return all(self[role] for role in roles)


def plain(name: str) -> str:
    """`Correct Answers`, `correct_answers` and `correctAnswers` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def assign_roles(header: Sequence[str], named: Columns) -> Layout:
    roles = {role: _find(header, role, names) for role, names in named if names}
    if named.options or named.incorrect:  # the user has chosen the format
        roles = {"targets": [], "options": [], "incorrect": []} | roles
    for role, patterns in _PATTERNS.items():
        if role in roles:
            continue
        taken = {name for columns in roles.values() for name in columns}
        free = [(name, plain(name)) for name in header if name not in taken]
        matches = ([name for name, bare in free if re.fullmatch(pattern, bare)] for pattern in patterns)
        found = next(filter(None, matches), [])
        roles[role] = sorted(found, key=_natural) if role in _SEVERAL else found[:1]
        if role == "options" and found and plain(roles[role][0]) in set("bcdefghijklmnopqrstuvwxyz"):
            roles[role] = []  # `q`, `x` or `y`, with no `a`, are not options
    return Layout(roles)


def lacking(layout: Layout, header: Sequence[str]) -> UnknownHeader:
    """Why no format matches."""
    what, role = "wrong answers", "incorrect"
    if not layout["question"]:
        what, role = "questions", "question"
    elif layout["incorrect"]:
        what, role = "right answers", "correct"
    elif layout["options"]:
        what, role = "keys", "key"
    return UnknownHeader(f"no column of {what} among {_listed(header)}; name it with --set data.columns.{role}=NAME")


def _natural(name: str) -> tuple[str, int]:
    """Orders `option2` before `option10`, wherever the columns stand."""
    stem = plain(name).rstrip("0123456789")
    return stem, int(plain(name)[len(stem) :][:9] or 0)


def _find(header: Sequence[str], role: str, names: str) -> list[str]:
    by_plain = {plain(name): name for name in header}
    several = role in _SEVERAL and "," in names and names not in header
    wanted = names.split(",") if several else [names]
    for name in wanted:
        if plain(name) not in by_plain:
            raise UnknownHeader(f"no column {quoted(name)} (data.columns.{role}) among {_listed(header)}")
    return [by_plain[plain(name)] for name in wanted]


def _listed(header: Sequence[str]) -> str:
    return ", ".join(map(quoted, header[:20])) + ", ..." * (len(header) > 20)
