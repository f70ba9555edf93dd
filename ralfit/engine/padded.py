"""Generation with one sequence a row and the model's own cache, where the paged cache would be wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput

from ralfit.engine.core import Engine
from ralfit.engine.layouts import cache_argument, on_device
from ralfit.engine.packing import Tokens
from ralfit.engine.paging import Step


class PaddedStream:
    """A batch starts only when the one before it has finished."""

    def __init__(self, engine: Engine, prompts: Sequence[Tokens], slots: int) -> None:
        self.engine, self.prompts, self.slots = engine, prompts, slots
        self.cache_name = cache_argument(engine.model.__class__)
        self.inputs: dict[str, Any] = {}

    def cost(self, prompt: int, copies: int) -> int:
        return copies * len(self.prompts[prompt])

    def room(self, steps: Sequence[Step]) -> int:
        return 0 if steps else self.slots

    def states(self, steps: Sequence[Step]) -> Tensor:
        """[steps, hidden]: the final state at each sequence's last token."""
        if steps[0].parent is None:
            self._start([self.prompts[step.prompt] for step in steps])
        else:
            self._keep([step.parent for step in steps])
            self._append(on_device(self.engine.model, np.array([step.tokens[-1:] for step in steps])))
        width = 1 if self.engine.seq2seq else self.inputs["input_ids"].shape[1]
        depth = torch.arange(1 - width, 1).expand(len(steps), width) + len(steps[0].tokens)
        return self.engine.run(self._forward, self.inputs, depth)[:, -1]

    def _start(self, prompts: list[Tokens]) -> None:
        model, width = self.engine.model, max(map(len, prompts))
        fills = [(-1,) * (width - len(prompt)) for prompt in prompts]
        # An encoder's rows are padded on the right, since some count positions from the row's start.
        rows = [each + fill if self.engine.seq2seq else fill + each for each, fill in zip(prompts, fills, strict=True)]
        padded = on_device(model, np.array(rows))
        mask = (padded >= 0).long()
        self.inputs = {"input_ids": padded.clamp(min=0), "attention_mask": mask}
        if self.engine.seq2seq:
            encoded = self.engine.run(model.get_encoder(), self.inputs, torch.full(mask.shape, -1))
            start = torch.full_like(mask[:, :1], model.config.decoder_start_token_id)
            self.inputs |= {"input_ids": None, "encoder_outputs": encoded, "decoder_input_ids": start}
        else:
            self.inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)

    def _keep(self, parents: list[int | None]) -> None:
        """Drop the rows that have finished, and copy those whose samples part ways."""
        if parents == list(range(len(self.inputs["attention_mask"]))):
            return
        rows = on_device(self.engine.model, np.array(parents))
        self.inputs[self.cache_name].reorder_cache(rows)
        self.inputs["attention_mask"] = self.inputs["attention_mask"][rows]
        if self.engine.seq2seq:
            encoded = self.inputs["encoder_outputs"][0]
            self.inputs["encoder_outputs"] = BaseModelOutput(last_hidden_state=encoded[rows.to(encoded.device)])
        else:
            self.inputs["position_ids"] = self.inputs["position_ids"][rows]

    def _append(self, tokens: Tensor) -> None:
        if self.engine.seq2seq:
            self.inputs["decoder_input_ids"] = tokens
        else:
            self.inputs["input_ids"] = tokens
            self.inputs["attention_mask"] = torch.nn.functional.pad(self.inputs["attention_mask"], (0, 1), value=1)
            self.inputs["position_ids"] = self.inputs["position_ids"][:, -1:] + 1

    def _forward(self, **inputs: Any) -> None:
        output = self.engine.model(**inputs, use_cache=True)
        self.inputs[self.cache_name] = next(value for value in output.values() if isinstance(value, Cache))
