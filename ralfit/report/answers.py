"""Every answer with its score, as a file for a spreadsheet or a script."""

from pathlib import Path
from typing import TYPE_CHECKING

from ralfit.errors import InputError

if TYPE_CHECKING:
    from ralfit.evaluation.scores import Scores

FORMULA = r"^(?![+-]\d+(?:\.\d+)?$)[=+\-@\t\r]"  # a spreadsheet would run such a cell, unless an apostrophe precedes it


def check_output(path: Path) -> None:
    if path.suffix not in (".csv", ".jsonl"):
        raise InputError(f"--scores must end in .csv or .jsonl, not {path.name}")
    if path.exists():
        raise InputError(f"{path} exists; remove it or name another file")
    if not path.parent.is_dir():
        raise InputError(f"no folder {path.parent}")


def write_answers(scores: "Scores", path: Path) -> None:
    """The written answers if there are any, else the listed ones. With two models, the base one's columns come last."""
    from ralfit.evaluation.scores import usable

    tuned, *base = (usable(tables, scores.trained) for tables in (*scores.tuned, *scores.base))
    name, given, found = (
        ("written", [], ["response", "grade"]) if "written" in tuned else ("answers", ["answer", "true"], ["score"])
    )
    chance = ["chance"] if "chance" in tuned[name] else []
    table = tuned[name][["question", *given, *found, *chance]].rename(columns={"question": "id"})
    table.insert(1, "question", table["id"].map({question.id: question.text for question in scores.questions}))
    if base:
        table = table.join(base[0][name][found].add_prefix("base_"))
    if path.suffix == ".csv":
        table.replace(FORMULA, r"'\g<0>", regex=True).to_csv(path, index=False)
    else:
        table.to_json(path, orient="records", lines=True, force_ascii=False)
