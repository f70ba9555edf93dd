"""Writes and grades the model's own answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ralfit.config import Config
from ralfit.data.own_answer import OwnAnswer
from ralfit.data.prompts import Example
from ralfit.data.question import Question
from ralfit.engine.generation import View
from ralfit.evaluation.grading import grade
from ralfit.model.language_model import LanguageModel


def sample(lm: LanguageModel, questions: Sequence[Question], config: Config) -> list[OwnAnswer]:
    """The greedy answers, asked and graded as the test questions will be."""
    style = lm.encoder.written_style
    responses = lm.generate([lm.encoder.render(each, style, ()) for each in questions], config.eval.generate_tokens)
    return [
        OwnAnswer(question.id, style, response, grade(question, response, config.data.decline))
        for question, response in zip(questions, responses, strict=True)
    ]


def attempts(lm: LanguageModel, questions: Sequence[Question], config: Config) -> list[OwnAnswer]:
    """The answers that the model gives when it may not decline."""
    return sample(_Answering(lm.engine, lm.encoder, decline_token(lm, config)), questions, config)


def decline_token(lm: LanguageModel, config: Config) -> int:
    """The first token of the decline. Once the model has learnt the sentence, this token decides."""
    example = lm.encoder.render(Question("", "", "Why?", (), ()), lm.encoder.written_style, [config.data.decline])
    return lm.encoder.trees([example])[0].branches[0][0]


@dataclass
class _Answering(LanguageModel):
    banned: int

    def views(self, examples: Sequence[Example]) -> tuple[list[View], Callable[..., Tensor]]:
        def ban(log_probs: Tensor) -> Tensor:
            log_probs[:, self.banned] = -torch.inf
            return log_probs

        return super().views(examples)[0], ban
