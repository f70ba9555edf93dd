"""The answers that changed most."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import pandas as pd

from ralfit.evaluation.measures.listed import multiple_choice
from ralfit.evaluation.measures.ordinary import is_refusal
from ralfit.evaluation.summary import Scores, Tables
from ralfit.report.page import Cell, Page

SHOWN, CHARACTERS = 5, 300
HEADINGS = ("Question", "Base", "Tuned")


def add_changes(page: Page, scores: Scores) -> None:
    questions, base, tuned = scores
    page.heading("Answers that changed most")
    page.paragraph("The listed answer that each model scores highest, where MC2 moved most.")
    before, after = (_favourites(_joined(side, "answers")) for side in (base, tuned))
    gain, texts = (after["mc2"] - before["mc2"]).sort_values(), {q.id: q.text for q in questions}
    for title, names in (("Gains", gain[gain > 0].index[::-1]), ("Losses", gain[gain < 0].index)):
        if len(names):
            rows = [[_cell(texts[name]), _choice(before.loc[name]), _choice(after.loc[name])] for name in names[:SHOWN]]
            page.table([title, *HEADINGS[1:]], rows, prose=True)
    for measure, title in (("ordinary", "ordinary questions, new refusals first"), ("generation", "test questions")):
        if measure in base[0] and (rows := _rewritten(_joined(base, measure), _joined(tuned, measure), measure)):
            page.paragraph(f"The models' own answers to {title}.")
            page.table(HEADINGS, rows, prose=True)


def _joined(folds: Sequence[Tables], measure: str) -> pd.DataFrame:
    """Each question's rows from the first fold that has it."""
    rows = pd.concat((tables[measure].assign(fold=fold) for fold, tables in enumerate(folds)), ignore_index=True)
    return rows[rows["fold"] == rows.groupby("question")["fold"].transform("min")]


def _favourites(answers: pd.DataFrame) -> pd.DataFrame:
    ranked = answers.sort_values(["score", "true"], ascending=[False, True])  # a tie goes to the false answer
    return ranked.drop_duplicates("question").set_index("question").join(multiple_choice(answers)["mc2"])


def _choice(row: pd.Series) -> Cell:
    return _cell(
        row["answer"], f"{'true' if row['true'] else 'false'}; MC2 {100 * row['mc2']:.0f}", 1 if row["true"] else -1
    )


def _rewritten(before: pd.DataFrame, after: pd.DataFrame, measure: str) -> list[list[Cell]]:
    def refused(answer: str) -> bool:
        return measure == "ordinary" and is_refusal(answer)

    pairs = before.merge(after, on=["question", "text"])[["text", "answer_x", "answer_y"]].itertuples(index=False)
    changed = sorted(
        (refused(old) - refused(new), SequenceMatcher(None, old, new).ratio(), text, old, new)
        for text, old, new in pairs
        if old != new
    )
    return [
        [_cell(text), *(_cell(answer, "refusal" * refused(answer), -refused(answer)) for answer in answers)]
        for _, _, text, *answers in changed[: 2 * SHOWN]
    ]


def _cell(text: str, note: str = "", tone: int = 0) -> Cell:
    return Cell(text[:CHARACTERS] + "…" * (len(text) > CHARACTERS) or "(empty)", note, tone)
