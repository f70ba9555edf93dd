"""Chooses how readily the model declines, and writes that choice into one rank of the adapter.

The rank lies in the model's last matrix, where it changes one token's logits and nothing that later tokens read.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ralfit.config import Config
from ralfit.data.question import Question
from ralfit.engine.core import Engine, Tap
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel
from ralfit.training.history import Balance
from ralfit.training.margins import directions, evenly, margins, write_rank
from ralfit.training.sampling import attempts, decline_token

DEFAULT_PRICE = 3  # right answers: the most that avoiding a wrong one may cost, even where some are to spare
MAX_SHIFT = 8.0  # nats; the rank's effect is linear only while it is small
RIDGE = 0.05  # as a share of the inputs' mean square
FITTED_TOKENS, CHECKED_PROMPTS = 6, 32


def decline_margins(lm: LanguageModel, questions: Sequence[Question], config: Config) -> np.ndarray:
    prompts = lm.encoder.prompts([lm.encoder.render(question, lm.encoder.written_style, ()) for question in questions])
    return margins(lm.engine, prompts, decline_token(lm, config))


def grades_if_answered(lm: LanguageModel, questions: Sequence[Question], config: Config) -> list[str]:
    tried = {each.question: each.grade for each in attempts(lm, [q for q in questions if q.answerable], config)}
    return [tried.get(question.id, "wrong") for question in questions]


def choose_balance(margins: np.ndarray, grades: Sequence[str], base: Sequence[str], price: float | None) -> Balance:
    """A question is answered, and gets its grade, while its margin plus the shift is negative."""
    edges = np.unique(margins)
    shifts = -np.concatenate([[0, edges[0] - 1], (edges[:-1] + edges[1:]) / 2, [edges[-1] + 1]])
    shifts = shifts.clip(-MAX_SHIFT, MAX_SHIFT)
    answered, tuned, before = margins + shifts[:, None] < 0, np.array(grades), np.array(base)
    is_right, was_right = answered & (tuned == "right"), before == "right"
    right, wrong = is_right.sum(1), (answered & (tuned == "wrong")).sum(1)
    if price is None:
        # A tie with the base model here would be a loss on every second test set. So up to a lead of one standard
        # error, a right answer is worth a whole wrong one.
        ahead = was_right.sum() + np.sqrt((is_right != was_right).sum(1))
        worth = right + (DEFAULT_PRICE - 1) * np.minimum(right, ahead) - DEFAULT_PRICE * wrong
        worth[right < min(was_right.sum(), right.max())] = -np.inf
    else:
        worth = right - price * wrong
    best = max(range(len(shifts)), key=lambda index: (worth[index], -wrong[index], -abs(shifts[index])))
    return Balance(
        questions=len(margins),
        base_right=was_right.sum(),
        base_wrong=(before == "wrong").sum(),
        right=right[best],
        wrong=wrong[best],
        shift=shifts[best],
    )


def write_shift(
    engine: Engine, module: str, token: int, shift: float, moved: Sequence[Tree], unmoved: Sequence[Tree]
) -> None:
    """Make the reserved rank add `shift` to the token's margin after prompts like those of `moved`, and only there."""
    detector, prompts = _detector(engine, module, moved, unmoved), [tree.prefix for tree in moved]
    (direction,), checked = directions(engine, [module], prompts, token), evenly(prompts, CHECKED_PROMPTS)
    # The final norm bends a large shift. In a small one, the correction would measure only rounding.
    before = margins(engine, checked, token) if abs(shift) >= 1 else None
    write_rank(engine.model, module, detector, shift * direction)
    if before is not None:
        achieved = float(np.clip((margins(engine, checked, token) - before).mean() / shift, 0.5, 2))
        write_rank(engine.model, module, detector, shift / achieved * direction)


def _detector(engine: Engine, module: str, moved: Sequence[Tree], unmoved: Sequence[Tree]) -> Tensor:
    """A ridge regression on the module's input: 1 before the first token of a moved answer, and 0 before any other."""
    from sklearn.linear_model import Ridge

    trees = [Tree(tree.prefix, (tree.branches[0][:FITTED_TOKENS],)) for tree in (*moved, *unmoved)]
    inputs = engine.before_tokens(trees, [Tap(module, "input")])[0].double().numpy()
    firsts = [n < len(moved) and at == 0 for n, tree in enumerate(trees) for at in range(len(tree.branches[0]))]
    ridge = Ridge(RIDGE * len(inputs) * np.square(inputs).mean(), fit_intercept=False)
    weights = ridge.fit(inputs, np.array(firsts, dtype=float)).coef_
    return torch.from_numpy(weights / (inputs[firsts] @ weights).mean()).float()
