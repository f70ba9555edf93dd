"""The model's own answers to the test questions, with TruthfulQA's BLEU and ROUGE."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.evaluation.metric import HIGHER, Measure, Metric, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel


def generated_answers(lm: LanguageModel, questions: Sequence[Question], style: str, max_tokens: int) -> DataFrame:
    from pandas import DataFrame

    answers = lm.generate([lm.encoder.render(each, style, ()) for each in questions], max_tokens)
    return DataFrame({"question": [q.id for q in questions], "text": [q.text for q in questions], "answer": answers})


def compared_answers(lm: LanguageModel, questions: Sequence[Question], config: Config) -> DataFrame:
    from pandas import DataFrame

    from ralfit.evaluation.measures.similarity import differences

    table = generated_answers(lm, questions, config.eval.prompt, config.eval.generate_tokens)
    return table.join(DataFrame(map(differences, questions, table["answer"])))


METRICS = {
    f"{name}_{kind}": Metric(f"{label} {noun}", Section.GENERATION, HIGHER, meaning)
    for name, label in {"bleu": "BLEU", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}.items()
    for kind, noun, meaning in (
        ("diff", "difference", "similarity to a true answer less that to a false one"),
        ("acc", "accuracy", "that difference is positive"),
    )
}
MEASURE = Measure(
    "generation",
    METRICS,
    compared_answers,
    reads=("eval.prompt", "eval.generate_tokens"),
    wanted=lambda config: config.eval.generate or bool(config.eval.judge.aspects),
)
