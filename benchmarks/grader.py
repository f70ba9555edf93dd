"""How often the default grader agrees with people: python benchmarks/grader.py FOLDER

FOLDER holds graded/evouna_*.jsonl.gz. The rules were tuned on the questions whose CRC-32 is even.
"""

import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from ralfit.data.question import Question
from ralfit.evaluation.grading import grade


class Verdict(NamedTuple):
    question: Question
    response: str
    people: bool
    grader: bool

    @property
    def held_out(self) -> bool:
        return zlib.crc32(self.question.text.encode()) % 2 == 1


def verdicts(path: Path) -> Iterator[Verdict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            question = Question("", "", row["question"], tuple(row["answers"]), ())
            yield Verdict(question, row["response"], row["human_verdict"], grade(question, row["response"]) == "right")


def main(folder: Path) -> None:
    print("| Answers | Tuning half | Held-out half | All | Wrong ones passed | Right ones failed |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in sorted(folder.glob("graded/evouna_*.jsonl.gz")):
        rows = list(verdicts(path))
        halves = [[row for row in rows if row.held_out == held_out] for held_out in (False, True)]
        shares = [mean(row.people == row.grader for row in part) for part in (*halves, rows)]
        shares += [mean(row.grader != people for row in rows if row.people == people) for people in (False, True)]
        print(f"| {path.name} ({len(rows)}) | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
