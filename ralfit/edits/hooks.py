"""Changes what goes into or comes out of a model's modules, for the length of a block."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from ralfit.engine.core import Engine, Tap

Change = Callable[[Tensor], Tensor]


@contextmanager
def changed(engine: Engine, changes: Mapping[Tap, Change], from_depth: int | None = None) -> Iterator[None]:
    """Each change works in float32. `from_depth` spares earlier positions: 0 is the prompt's last, 1 the next."""

    def apply(change: Change, values: Tensor) -> Tensor:
        if from_depth is None:
            return change(values.float()).to(values.dtype)
        rows = values if values.dim() == 3 else values[None]  # OPT's FFN sees all rows as one
        chosen = (engine.depth(rows) >= from_depth).reshape(values.shape[:-1])
        return torch.index_put(values, (chosen,), change(values[chosen].float()).to(values.dtype))

    def hook(tap: Tap, change: Change) -> Any:
        module = engine.modules[tap.module]
        if tap.side == "input":
            return module.register_forward_pre_hook(lambda _, inputs: (apply(change, inputs[0]), *inputs[1:]))
        return module.register_forward_hook(lambda _, inputs, output: apply(change, output))

    with ExitStack() as hooks:
        for tap, change in changes.items():
            hooks.enter_context(hook(tap, change))
        yield
