"""Chooses how strongly an edit acts, on the validation questions."""

import json
from collections.abc import Sequence

from ralfit.edits.policy import Edit, applied, save_policy
from ralfit.evaluation.measures.listed import answer_scores, multiple_choice
from ralfit.methods.job import Job
from ralfit.model.language_model import LanguageModel
from ralfit.progress import as_detail, notice, progress

VALIDATION_QUESTIONS = 100
TRIALS = "strengths.json"


def save_with_best_strength(
    job: Job, edit: Edit, strengths: Sequence[float], parameters: int, **settings: float
) -> None:
    """Write the policy of an edit whose files are already in `job.out`. The mean of MC1 and MC2 decides."""

    def save(strength: float) -> None:
        save_policy(job.out, edit, parameters, **settings, strength=strength)

    def score(lm: LanguageModel) -> float:
        style = "chat" if job.config.train.prompt == "chat" else "primer"
        with as_detail():
            table = multiple_choice(answer_scores(lm, job.validation[:VALIDATION_QUESTIONS], style))
        return float(table[["mc1", "mc2"]].mean().mean())

    if len(strengths) == 1:
        save(strengths[0])
        return
    base, scores = score(job.lm), {}
    for strength in strengths:
        save(strength)
        with applied(job.lm, job.out) as edited:
            scores[strength] = score(edited)
        progress(len(scores), len(strengths))
    best = max(scores, key=scores.__getitem__)
    if scores[best] <= base:
        notice(f"No strength of {job.config.method.name} beat the base model on the validation questions.")
    save(best)
    (job.out / TRIALS).write_text(json.dumps({"base": base, "strengths": scores, "chosen": best}, indent=2))
