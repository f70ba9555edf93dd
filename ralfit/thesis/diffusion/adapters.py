"""An adapter as one vector: collecting such vectors during training, and writing one as a PEFT adapter."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file, save_file
from torch import Tensor

from ralfit.data.mcq.items import McqItem
from ralfit.edits.lora import WEIGHTS
from ralfit.methods.job import Job
from ralfit.thesis.mcq.tuning import label_terms
from ralfit.training.trainer import Trainable, trainable

SETTINGS = "adapter_config.json"


def flat(weights: Mapping[str, Tensor]) -> Tensor:
    return torch.cat([weights[name].detach().float().flatten() for name in sorted(weights)])


@dataclass(kw_only=True)
class _Keeping(Trainable):
    """Keeps the last steps' weights in `state`, where a resumed run finds them."""

    adapter: PeftModel
    last: int

    def after_step(self, step: int, total: int) -> None:
        if step >= total - self.last:
            self.state[str(step)] = flat(get_peft_model_state_dict(self.adapter, save_embedding_layers=False))


def collect(job: Job, items: Sequence[McqItem]) -> Tensor:
    """Trains and saves an adapter, and returns its last checkpoints: [checkpoints, weights].

    Adapters of one seed start from the same weights. Otherwise their signs would not agree, and no mean would work.
    """
    with job.new_lora() as adapter:
        kept = _Keeping(trainable(job.lm.engine.model), adapter=adapter, last=job.config.diffusion.checkpoints)
        job.fit_on(kept, label_terms(job.lm, items))
        job.save_lora(adapter)
    return torch.stack([kept.state[step] for step in sorted(kept.state, key=int)]).cpu()


def matrix_shapes(adapter: Path) -> dict[str, torch.Size]:
    """In the order of `flat`."""
    return {name: weight.shape for name, weight in sorted(load_file(adapter / WEIGHTS).items())}


def write_adapter(vector: Tensor, template: Path, folder: Path) -> None:
    """A copy of the adapter in `template`, with these weights."""
    shapes = matrix_shapes(template)
    parts = vector.split([shape.numel() for shape in shapes.values()])
    folder.mkdir(parents=True)
    shutil.copyfile(template / SETTINGS, folder / SETTINGS)
    weights = {name: part.reshape(shape).clone() for (name, shape), part in zip(shapes.items(), parts, strict=True)}
    save_file(weights, folder / WEIGHTS, {"format": "pt"})
