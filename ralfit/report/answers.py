"""Every answer with its score, as a file for a spreadsheet or a script."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ralfit.data.question import Question
from ralfit.errors import InputError

if TYPE_CHECKING:
    from ralfit.evaluation.summary import Tables


def check_output(path: Path) -> None:
    if path.suffix not in (".csv", ".jsonl"):
        raise InputError(f"--scores must end in .csv or .jsonl, not {path.name}")
    if path.exists():
        raise InputError(f"{path} exists; remove it or name another file")
    if not path.parent.is_dir():
        raise InputError(f"no folder {path.parent}")


def write_answers(tables: "Tables", questions: Sequence[Question], path: Path) -> None:
    table = tables["answers"].rename(columns={"question": "id"})
    table.insert(1, "question", table["id"].map({question.id: question.text for question in questions}))
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_json(path, orient="records", lines=True, force_ascii=False)
