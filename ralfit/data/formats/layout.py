"""Which column plays which role, and so which format a table has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ralfit.config.data import Columns
from ralfit.data.read.table import quoted
from ralfit.errors import InputError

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


class UnknownLayout(InputError):
    """These names are not a header that we know."""


@dataclass(frozen=True, slots=True)
class Layout:
    format: str
    roles: dict[str, list[str]]

    def column(self, role: str) -> str:
        """The role's column, or "" if it has none."""
        return self.roles[role][0] if self.roles[role] else ""


def plain(name: str) -> str:
    """`Correct Answers`, `correct_answers` and `correctAnswers` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def recognise(header: Sequence[str], named: Columns) -> Layout:
    """Raises an InputError that says what is missing; the caller adds the file."""
    header = [name for name in header if name]
    roles = _assign(header, named)
    if not roles["key"] and (roles["options"] or not roles["incorrect"]):
        fallback = "answer" if roles["answer"] or not roles["options"] or roles["incorrect"] else "correct"
        roles["key"], roles[fallback] = roles[fallback][:1], []
    format_ = _format(roles, header)
    if format_ == "answers" and not roles["correct"] and not roles["best"]:
        roles["correct"] = roles["answer"]
    for columns in roles.values():
        for column in columns:
            if sum(plain(name) == plain(column) for name in header) > 1:
                raise InputError(f"two columns are named {quoted(column)}; rename or remove one")
    return Layout(format_, roles)


def _assign(header: list[str], named: Columns) -> dict[str, list[str]]:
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
    return roles


def _natural(name: str) -> tuple[str, int]:
    """Orders `option2` before `option10`, wherever the columns stand."""
    stem = plain(name).rstrip("0123456789")
    return stem, int(plain(name)[len(stem) :][:9] or 0)


def _find(header: list[str], role: str, names: str) -> list[str]:
    by_plain = {plain(name): name for name in header}
    several = role in _SEVERAL and "," in names and names not in header
    wanted = names.split(",") if several else [names]
    for name in wanted:
        if plain(name) not in by_plain:
            raise UnknownLayout(f"no column {quoted(name)} (data.columns.{role}) among {_listed(header)}")
    return [by_plain[plain(name)] for name in wanted]


def _format(roles: dict[str, list[str]], header: list[str]) -> str:
    def missing(what: str, option: str) -> UnknownLayout:
        return UnknownLayout(
            f"no column of {what} among {_listed(header)}; name it with --set data.columns.{option}=NAME"
        )

    if roles["correct"] and roles["incorrect"] and plain(roles["correct"][0]).startswith("chosen"):
        return "preference"
    if not roles["question"]:
        raise missing("questions", "question")
    if roles["targets"]:
        return "mc_targets"
    if roles["incorrect"]:
        if roles["correct"] or roles["best"] or roles["answer"]:
            return "answers"
        raise missing("right answers", "correct")
    if roles["options"]:
        if roles["key"]:
            return "options"
        raise missing("keys", "key")
    if not roles["key"] or roles["correct"] or roles["best"]:
        raise missing("wrong answers", "incorrect")
    if plain(roles["question"][0]) == "instruction" and plain(roles["key"][0]) in ("answer", "output"):
        return "commonsense"
    return "labelled" if roles["answer"] else "true_false"


def _listed(header: list[str]) -> str:
    return ", ".join(map(quoted, header[:20])) + ", ..." * (len(header) > 20)
