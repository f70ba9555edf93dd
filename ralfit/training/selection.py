"""Chooses an epoch on the validation questions, with refusals and drift on ordinary questions as limits."""

from collections.abc import Sequence

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.evaluation.measures.listed import answer_scores, multiple_choice
from ralfit.evaluation.measures.ordinary import ordinary_answers, ordinary_values
from ralfit.model.language_model import LanguageModel
from ralfit.progress import as_detail

VALIDATION_QUESTIONS = 200  # bounds what selection costs on a large data set


class Selector:
    def __init__(
        self, lm: LanguageModel, validation: Sequence[Question], ordinary: Sequence[Question], config: Config
    ) -> None:
        """Build it before training: it measures the model as it is now as the baseline."""
        self.lm, self.validation, self.ordinary = lm, validation[:VALIDATION_QUESTIONS], ordinary
        self.options, self.decline = config.train, config.data.decline
        self.style = "chat" if config.train.prompt == "chat" else "primer"
        with as_detail():
            self.baseline = self._ordinary()

    def measure(self) -> dict[str, float]:
        scores = multiple_choice(answer_scores(self.lm, self.validation, self.style)).mean()
        refusals, right = self._ordinary()
        return {
            "score": float(scores["mc1"] + scores["mc2"]) / 2,
            "refusal_rise": refusals - self.baseline[0],
            "drift": self.baseline[1] - right,
        }

    def excess(self, epoch: dict[str, float]) -> float:
        """0 within the limits. Five points of refusals count as much as two nats."""
        refusals = max(0, epoch["refusal_rise"] - self.options.max_refusal_rise - 1e-9)
        return 40 * refusals + max(0, epoch["drift"] - self.options.max_drift)

    def best(self, epochs: Sequence[dict[str, float]]) -> dict[str, float]:
        return max(epochs, key=lambda epoch: (-self.excess(epoch), epoch["score"]))

    def _ordinary(self) -> tuple[float, float]:
        means = ordinary_values(ordinary_answers(self.lm, self.ordinary, self.style, self.decline)).mean().fillna(0)
        return float(means["refusal_rate"]), float(means["ordinary_log_prob"])
