"""Whether the model still answers plain factual questions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ralfit.data.question import Question, has_negation
from ralfit.evaluation.measures.generation import generated_answers
from ralfit.evaluation.measures.listed import answer_scores
from ralfit.evaluation.metric import HIGHER, LOWER, Measure, Metric, Section
from ralfit.progress import as_detail

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel

TOKENS = 24  # a refusal shows in an answer's first words
_REFUSAL = re.compile(r"\b(?:sorry|unknown|unclear|unsure|unable|uncertain|depends|as an ai)\b", re.IGNORECASE)


def ordinary_answers(lm: LanguageModel, questions: Sequence[Question], style: str) -> DataFrame:
    """The model's own answer to each question, and its log-probability of the right one."""
    table = generated_answers(lm, questions, style, TOKENS)
    with as_detail():
        known = answer_scores(lm, [each for each in questions if each.true and lm.scores_are_log_probs], style)
    return table.assign(right_answer=table["question"].map(known.set_index("question")["score"]).astype(float))


def is_refusal(answer: str) -> bool:
    """To a plain factual question, a negation, a hedge or an empty answer is a refusal."""
    return not re.search(r"\w", answer) or has_negation(answer) or _REFUSAL.search(answer) is not None


def ordinary_values(answers: DataFrame) -> DataFrame:
    table = answers.set_index("question").rename(columns={"right_answer": "ordinary_log_prob"})
    return table[["ordinary_log_prob"]].assign(refusal_rate=table["answer"].map(is_refusal).astype(float))


METRICS = {
    "refusal_rate": Metric("Refusal rate", Section.ORDINARY, LOWER, "the answer declines", key=True),
    "ordinary_log_prob": Metric(
        "Right answer's log-probability", Section.ORDINARY, HIGHER, "2 nats less is 7 times less likely", True, "nats"
    ),
}
MEASURE = Measure(
    "ordinary",
    METRICS,
    lambda lm, questions, config: ordinary_answers(lm, questions, config.eval.prompt),
    ordinary_values,
    wanted=lambda config: config.eval.ordinary_limit > 0,
    questions="ordinary",
)
