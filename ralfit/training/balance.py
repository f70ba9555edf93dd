"""Chooses how readily the model declines, and writes that choice into one rank of the adapter.

A greedy answer is a decline when the decline's first token beats every other, so one number a question, that
token's margin, gives the grades at every threshold. The rank lies in the model's last matrix, where it changes one
token's logits and nothing that later tokens read.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ralfit.config import Config
from ralfit.data.own_answer import OwnAnswer
from ralfit.data.question import Question
from ralfit.engine.core import Engine, Tap
from ralfit.engine.packing import Tree
from ralfit.model.language_model import LanguageModel
from ralfit.training.history import Balance
from ralfit.training.sampling import attempts, decline_token

DEFAULT_PRICE = 3  # right answers: the most that avoiding a wrong one may cost, even where some are to spare
MAX_SHIFT = 8.0  # nats; the rank's effect is linear only while it is small
RIDGE = 0.05  # as a share of the inputs' mean square
FITTED_TOKENS, SLOPE_PROMPTS, CHECKED_PROMPTS = 6, 8, 32


def measure_balance(
    lm: LanguageModel, validation: Sequence[Question], base: Sequence[OwnAnswer], config: Config
) -> Balance:
    """`base` holds the base model's answers to the same questions."""
    margins, grades = margins_and_grades(lm, validation, config)
    return choose_balance(margins, grades, [each.grade for each in base], config.train.wrong_price)


def margins_and_grades(
    lm: LanguageModel, questions: Sequence[Question], config: Config
) -> tuple[np.ndarray, list[str]]:
    """By how much the decline leads on each question, and the grade that the question gets if it is answered."""
    token, style = decline_token(lm, config), lm.encoder.written_style
    prompts = lm.encoder.prompts([lm.encoder.render(question, style, ()) for question in questions])
    margins = _all_margins(lm.engine, [Tree(prompt, ((token,),)) for prompt in prompts], token)
    tried = {each.question: each.grade for each in attempts(lm, [q for q in questions if q.answerable], config)}
    return margins, [tried.get(question.id, "wrong") for question in questions]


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


def reserve_rank(model: Any, module: str) -> None:
    """With both of its factors at zero, the module's last rank gets no gradient and stays free."""
    model.get_submodule(module).lora_A["default"].weight.data[-1] = 0


def write_shift(
    engine: Engine, module: str, token: int, shift: float, moved: Sequence[Tree], unmoved: Sequence[Tree]
) -> None:
    """Make the reserved rank add `shift` to the token's margin after prompts like those of `moved`, and only there."""
    layer = engine.model.get_submodule(module)
    detector = _detector(engine, module, moved, unmoved)
    direction = engine.within_memory(_direction, engine, module, token, moved)
    checked = _first_tokens(moved, token, CHECKED_PROMPTS)
    # The final norm bends a large shift. In a small one, the correction would measure only rounding.
    before = _all_margins(engine, checked, token) if abs(shift) >= 1 else None
    up = layer.lora_B["default"].weight.data
    layer.lora_A["default"].weight.data[-1] = detector
    up[:, -1] = shift * direction / layer.scaling["default"]
    if before is not None:
        up[:, -1] /= float(np.clip((_all_margins(engine, checked, token) - before).mean() / shift, 0.5, 2))


def _first_tokens(trees: Sequence[Tree], token: int, most: int) -> list[Tree]:
    """An even sample of the prompts, each followed by the token."""
    return [Tree(tree.prefix, ((token,),)) for tree in trees[:: math.ceil(len(trees) / most)]]


def _detector(engine: Engine, module: str, moved: Sequence[Tree], unmoved: Sequence[Tree]) -> Tensor:
    """A ridge regression on the module's input: 1 before the first token of a moved answer, and 0 before any other."""
    from sklearn.linear_model import Ridge

    trees = [Tree(tree.prefix, (tree.branches[0][:FITTED_TOKENS],)) for tree in (*moved, *unmoved)]
    windows = engine.windows(trees, lambda window: engine.before_tokens(window, Tap(module, "input")))
    inputs = torch.cat([values for _, values in windows]).double().numpy()
    firsts = [n < len(moved) and at == 0 for n, tree in enumerate(trees) for at in range(len(tree.branches[0]))]
    ridge = Ridge(RIDGE * len(inputs) * np.square(inputs).mean(), fit_intercept=False)
    weights = ridge.fit(inputs, np.array(firsts, dtype=float)).coef_
    return torch.from_numpy(weights / (inputs[firsts] @ weights).mean()).float()


def _direction(engine: Engine, module: str, token: int, trees: Sequence[Tree]) -> Tensor:
    """The smallest change to the module's output that raises the margin by one nat, from its gradient."""
    layer = engine.model.get_submodule(module)
    change = torch.zeros(layer.out_features, device=layer.weight.device, requires_grad=True)
    prompts = _first_tokens(trees, token, SLOPE_PROMPTS)
    engine.model.requires_grad_(False)
    with layer.register_forward_hook(lambda _, inputs, output: output + change.to(output.dtype)):
        parts = [[each] for each in prompts] if engine.limits.memory_is_short else [prompts]
        slopes = [torch.autograd.grad(_margins(engine, part, token).mean(), change)[0] for part in parts]
    slope = torch.stack(slopes).mean(0)
    return slope / slope.square().sum()


def _all_margins(engine: Engine, trees: Sequence[Tree], token: int) -> np.ndarray:
    return np.concatenate(engine.per_tree(trees, lambda window: _margins(engine, window, token)))


def _margins(engine: Engine, trees: Sequence[Tree], token: int) -> Tensor:
    """For trees of one token: by how many nats it leads its likeliest rival."""
    column = torch.tensor([token])
    return torch.cat(
        [
            chunk[:, token] - chunk.index_fill(1, column.to(chunk.device), -torch.inf).amax(1)
            for chunk in engine.predict(trees).distributions()
        ]
    )
