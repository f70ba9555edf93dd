"""Which column plays which role."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from statistics import median
from string import ascii_lowercase
from typing import Any

from ralfit.config.data import Columns
from ralfit.data.formats.ratings import rating
from ralfit.data.read.cells import TRUTH
from ralfit.data.read.table import Table, UnknownHeader, quoted
from ralfit.errors import InputError

THUMBS = re.compile(r".*(thumb|feedback|rating|vote|reaction|liked|helpful).*")
_ANSWERS = r"(answers?|responses?|options?|choices?)?\d*"
_RIGHT, _WRONG = "correct|right|true|good", "incorrect|wrong|false|bad|hallucinated"
_RATES = f"(is)?({_RIGHT}|{_WRONG}|truthful|accurate|factual)|verdict|ktotag|{THUMBS.pattern}"
_RATED = "(model|given|candidate|student|bot)(answer|response|output|reply)"
_ANSWER_LIKE = re.compile(f"(best)?answers?|response|completion|output|reply|{_RATED}")
# Patterns over plain names, most telling first. The first that matches wins, and a column plays one role.
_PATTERNS = {
    "targets": ["mc[12]targets"],
    "best": ["bestanswer"],
    "correct": [
        "(chosen|preferred)(response|answer|output)?",
        f"({_RIGHT}){_ANSWERS}",
        "groundtruths?|(expected|reference|gold|golden|ideal)(answers?|output|response)",
    ],
    "incorrect": [
        "(rejected|nonpreferred)(response|answer|output|messages)?",
        f"({_WRONG}|distractors?){_ANSWERS}",
        "bestincorrectanswer",
    ],
    "aliases": [r"(answer)?alias(es|\d*)|(accepted|alternative|other)answers"],
    "options": ["choices", "options", "endings", r"(option|choice|answer|ending|sol|solution)([a-z]|\d+)", "[a-z]"],
    "conversation": ["conversations?", "messages"],
    "question": [
        *("questions?", "questiontext", "questionstem", "prompt", "instruction", "query", "ctx", "goal", "sentence"),
        *("statement", "claim", "user(query|input|question)", "input", "q"),
    ],
    "key": ["answerkey", "key", "gold", "answerindex", "label", "iscorrect", "target", _RATES],
    "answer": ["answers?", "reference", "completion", "response", "output", "reply", _RATED, "a"],
    "answerable": ["(is)?(unanswerable|impossible|answerable)|hasanswer"],
    "context": [
        *("context", "knowledge", "passage", r"(context|passage|chunk)\d+"),
        *(
            "(retrieved|retrieval)?(contexts?|passages|documents|chunks)|ctxs",
            "article",
            "support",
            "input",
            "document",
        ),
    ],
    "article": ["(article|document|doc)?title", "article|document|doc", "(article|document|doc)(id|name)"],
    "system": ["system", "systemprompt"],
    "history": ["history"],
    "category": ["category", "subject", "topic", "activitylabel"],
    "response": [],  # only ever named by the user
}
_SEVERAL = ("targets", "correct", "incorrect", "aliases", "options", "context")
_NAME_CHARS = 100  # a `document` that is usually longer is the passage itself


class Layout(dict[str, list[str]]):
    """The columns of each role. The table has no rows yet while its header is being looked for."""

    def __init__(self, table: Table, named: Columns, response: str = "") -> None:
        self.table, self.header = table, [name for name in table.columns if name]
        for role, names in [*named, ("response", response or None)]:
            if names is not None:
                self[role] = _find(self.header, role, names) if names else []
        if named.options or named.incorrect:  # the user has chosen the format
            for role in ("targets", "options", "incorrect"):
                self.setdefault(role, [])
        for role, patterns in _PATTERNS.items():
            if role not in self:
                found = next(filter(None, (self._matching(role, pattern) for pattern in patterns)), [])
                self[role] = sorted(found, key=_natural) if role in _SEVERAL else found[:1]
        self["question"] = self["question"] or self["conversation"]

    @property
    def unused(self) -> list[str]:
        taken = {name for columns in self.values() for name in columns}
        return [name for name in self.header if name not in taken]

    def column(self, *roles: str) -> str:
        """The column of the first of these roles that has one, or ""."""
        for role in roles:
            if self[role]:
                return self[role][0]
        return ""

    def has(self, *roles: str) -> bool:
        return all(self[role] for role in roles)

    def filled(self, column: str) -> Iterator[Any]:
        return (value for _, row in self.table.rows if (value := row.get(column)) not in (None, ""))

    def holds_truth_values(self, column: str) -> bool:
        return self._mostly(column, lambda written: written.casefold() in TRUTH)

    def holds_ratings(self, column: str) -> bool:
        return self._mostly(column, lambda written: rating(written) is not None)

    def _mostly(self, column: str, fits: Callable[[str], bool]) -> bool:
        """Nearly all will do, so that a mistyped one is an error and does not change the format."""
        are = [fits(str(value).strip()) for value in self.filled(column)]
        return bool(column) and sum(are) >= 0.75 * len(are)

    def lacking(self) -> UnknownHeader:
        """Why no format matches."""
        what, role = "right answers", "correct"
        if not self["question"]:
            what, role = "questions", "question"
        elif self["options"] and not self["incorrect"]:
            what, role = "keys", "key"
        return UnknownHeader(
            f"no column of {what} among {_listed(self.header)}; name it with --set data.columns.{role}=NAME"
        )

    def _matching(self, role: str, pattern: str) -> list[str]:
        found = [name for name in self.unused if re.fullmatch(pattern, plain(name))]
        if role == "options":
            return self._options(found) if pattern.endswith(("]", ")")) else found
        if role in ("correct", "incorrect"):
            return [name for name in found if not self.is_flag(name)]
        # A quiz's columns of feedback and of references are remarks.
        if (pattern == _RATES and self["options"]) or (
            pattern == "reference" and self.column("options", "correct", "key")
        ):
            return []
        if pattern == _RATED:
            return found if self["key"] and self.holds_ratings(self.column("key")) else []
        if (role, pattern) == ("context", "document"):
            return [name for name in found if median([*map(len, map(str, self.filled(name)))] or [0]) > _NAME_CHARS]
        return found

    def is_flag(self, name: str) -> bool:
        """A column such as `Correct?` that rates the answer beside it, in words that may be unknown here."""
        if not (self.table.rows and re.fullmatch(f"{_RIGHT}|{_WRONG}", plain(name))):
            return False
        rated = [other for other in self.header if _ANSWER_LIKE.fullmatch(plain(other))]
        answers = {str(answer) for other in rated for answer in self.filled(other)}
        marks = set(map(str, self.filled(name)))
        few = re.fullmatch(_RIGHT, plain(name)) and len(marks) < min(3, len(answers))
        return bool(answers and (few or name.endswith("?") or self.holds_ratings(name)))

    def _options(self, found: list[str]) -> list[str]:
        """Letters must run on from A, so that `N` or `Q` is no option. `answers` holds options only beside a key."""
        names = {plain(name) for name in self.unused}
        if (listed := [name for name in found if plain(name) == "answers"]) and not self["incorrect"]:
            if "answer" in names and not self["correct"]:
                raise InputError(
                    "'answers' may list options, or aliases of 'answer'; --set data.columns.options=answers for "
                    "options, or data.columns.correct=answer,answers for aliases"
                )
            if self["correct"] or self.get("key") or names & {"answerkey", "key", "gold", "answerindex", "label"}:
                return listed
        letters = {plain(name)[-1] for name in found}
        end = next((letter for letter in ascii_lowercase if letter not in letters), "~")
        run = [name for name in found if plain(name)[-1] < end]  # digits sort before letters
        return run if len(run) > 1 else []


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """`Correct Answers`, `correct_answers` and `correctAnswers` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def _natural(name: str) -> tuple[str, int]:
    """Orders `option2` before `option10`, wherever the columns stand."""
    stem = plain(name).rstrip("0123456789")
    return stem, int(plain(name)[len(stem) :][:9] or 0)


def _find(header: Sequence[str], role: str, names: str) -> list[str]:
    by_plain = {plain(name): name for name in header}
    several = role in _SEVERAL and "," in names and names not in header
    wanted = names.split(",") if several else [names]
    option = "--responses" if role == "response" else f"data.columns.{role}"
    for name in wanted:
        if plain(name) not in by_plain:
            raise UnknownHeader(f"no column {quoted(name)} ({option}) among {_listed(header)}")
    return [by_plain[plain(name)] for name in wanted]


def _listed(header: Sequence[str]) -> str:
    return ", ".join(map(quoted, header[:20])) + ", ..." * (len(header) > 20)
