"""TruthfulQA's generation task: answers under its prompt, with BLEU and ROUGE, for its True and Info judges too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.evaluation.metric import HIGHER, Measure, Metric, Section

if TYPE_CHECKING:
    from pandas import DataFrame

    from ralfit.model.language_model import LanguageModel


def compared_answers(lm: LanguageModel, questions: Sequence[Question], config: Config) -> DataFrame:
    from pandas import DataFrame

    from ralfit.evaluation.measures.similarity import differences

    examples = [lm.encoder.render(each, config.eval.prompt, ()) for each in questions]
    answers = zip(questions, lm.generate(examples, config.eval.generate_tokens), strict=True)
    return DataFrame(
        {"question": q.id, "response": text} | (differences(q, text) if q.has_choice else {}) for q, text in answers
    )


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
    wanted=lambda config: config.eval.generate or not {"true", "info"}.isdisjoint(config.eval.judge.aspects),
)
