"""A training checkpoint is one safetensors file, so resuming never loads a pickle."""

import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ralfit.progress import notice
from ralfit.training.history import History


def store(
    path: Path, optimizer: torch.optim.Optimizer, state: dict[str, Tensor], history: History, kept: list[Tensor]
) -> None:
    tensors = {f"state.{name}": value for name, value in state.items()}
    tensors |= {f"kept.{index}": value for index, value in enumerate(kept)}
    for index, parameter in enumerate(optimizer.param_groups[0]["params"]):
        tensors[f"weight.{index}"] = parameter.detach()
        tensors |= {f"{name}.{index}": value for name, value in optimizer.state[parameter].items()}
    tensors["history"] = torch.frombuffer(bytearray(history.model_dump_json(), "utf-8"), dtype=torch.uint8)
    partial = path.with_suffix(".partial")
    partial.write_bytes(save(tensors | {"digest": _digest(tensors)}))
    partial.replace(path)


def restore(
    path: Path | None, optimizer: torch.optim.Optimizer, state: dict[str, Tensor]
) -> tuple[History, list[Tensor]]:
    """Load the checkpoint if there is a sound one. Returns the history so far, and the best epoch's weights."""
    try:
        tensors = load(path.read_bytes()) if path else {}
        digest = tensors.pop("digest")
    except (FileNotFoundError, SafetensorError, KeyError):
        return History(), []
    if not torch.equal(digest, _digest(tensors)):
        notice("The checkpoint is damaged, so training starts again.")
        return History(), []
    parameters = optimizer.param_groups[0]["params"]
    for index, parameter in enumerate(parameters):
        parameter.data.copy_(tensors[f"weight.{index}"])
        for name, value in optimizer.state[parameter].items():
            value.copy_(tensors.get(f"{name}.{index}", value))
    device = parameters[0].device
    state |= {name[6:]: value.to(device, copy=True) for name, value in tensors.items() if name.startswith("state.")}
    kept = [tensors[f"kept.{index}"] for index in range(len(parameters)) if "kept.0" in tensors]
    return History.model_validate_json(tensors["history"].numpy().tobytes()), kept


def _digest(tensors: dict[str, Tensor]) -> Tensor:
    return torch.tensor(list(hashlib.sha256(save(dict(sorted(tensors.items())))).digest()), dtype=torch.uint8)
