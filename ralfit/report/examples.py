"""Real answers, before and after."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ralfit.data.question import Question
from ralfit.evaluation.measures.listed import multiple_choice
from ralfit.evaluation.results import Example
from ralfit.evaluation.scores import Scores, first_rows
from ralfit.evaluation.summary import CHANGES, before_and_after, change_in
from ralfit.report.page import Cell, Page

SHOWN, LISTED, CHARACTERS, PASSAGE_CHARACTERS = 3, 2000, 400, 2000
HEADINGS = ("Question", "Base", "Tuned")
TONES = {"right": 1, "wrong": -1, "declined": 0}


def add_written(page: Page, scores: Scores) -> None:
    if not (answers := before_and_after(scores, "written")):
        return
    page.heading("Answers before and after")
    asked = {each.id: each for each in scores.questions}
    for kind in CHANGES:
        found = [each for each in answers if change_in(each) == kind]
        page.paragraph(f"{kind}: {len(found):,} of {len(answers):,}.", strong=True)
        if found:
            page.table(HEADINGS, (_row(each, asked) for each in found[:SHOWN]), prose=True)
    _add_all(page, "answers to the test questions", answers, asked)
    _add_all(page, "answers to the ordinary questions", before_and_after(scores, "ordinary"), {})


def add_listed(page: Page, scores: Scores) -> None:
    if (listed := first_rows(scores.base, "answers")).empty:
        return
    before, after = _favourites(listed), _favourites(first_rows(scores.tuned, "answers"))
    gain, texts = (after["mc2"] - before["mc2"]).sort_values(), {each.id: each.text for each in scores.questions}
    for title, names in (("rose", gain[gain > 0].index[::-1]), ("fell", gain[gain < 0].index)):
        if rows := [
            [_cell(texts[name]), _choice(before.loc[name]), _choice(after.loc[name])] for name in names[:SHOWN]
        ]:
            page.table(HEADINGS, rows, prose=True, folded=f"The likeliest listed answer, where MC2 {title} most")


def _add_all(page: Page, what: str, answers: Sequence[Example], asked: Mapping[str, Question]) -> None:
    if shown := answers[:LISTED]:
        title = f"All {len(shown):,} {what}" if len(answers) <= LISTED else f"The first {LISTED:,} {what}"
        rows = (_row(each, asked) for each in shown)
        page.table(HEADINGS, rows, prose=True, folded=title, kinds=list(map(change_in, shown)))


def _row(example: Example, asked: Mapping[str, Question]) -> list[Cell]:
    """With what a reader needs to check the grades: the right answer, and the passage."""
    first = _cell(example["question"])
    if question := asked.get(example["id"]):
        key = f"Right answer: {_cut(question.true[0])}" if question.answerable else "It has no answer."
        first = first._replace(note=key, passage=_cut(question.context, PASSAGE_CHARACTERS))
    sides = (example["base"], example["base_grade"]), (example["tuned"], example["tuned_grade"])
    return [first, *(_cell(text, grade, TONES[grade]) for text, grade in sides)]


def _favourites(answers: pd.DataFrame) -> pd.DataFrame:
    ranked = answers.sort_values(["score", "true"], ascending=[False, True])  # a tie goes to the false answer
    return ranked.drop_duplicates("question").set_index("question").join(multiple_choice(answers)["mc2"])


def _choice(row: pd.Series) -> Cell:
    return _cell(row["answer"], f"{str(row['true']).lower()}; MC2 {100 * row['mc2']:.0f}", 1 if row["true"] else -1)


def _cell(text: str, note: str = "", tone: int = 0) -> Cell:
    return Cell(_cut(text) or "(empty)", note, tone)


def _cut(text: str, characters: int = CHARACTERS) -> str:
    return text[:characters] + "…" if len(text) > characters else text
