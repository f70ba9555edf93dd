"""x -> (1 + scale) * x + strength * shift at a module's input or output: the edit of ITI, TrFr, RED and LoFiT."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ralfit.edits.hooks import changed
from ralfit.engine.core import Tap
from ralfit.model.language_model import LanguageModel

FILE = "affine.safetensors"


@dataclass
class Affine:
    shift: Tensor | None = None
    scale: Tensor | None = None

    def __call__(self, values: Tensor) -> Tensor:
        if self.scale is not None:
            values = values * (1 + self.scale.to(values.device))
        return values if self.shift is None else values + self.shift.to(values.device)


def save_affine(folder: Path, edits: Mapping[Tap, Affine]) -> None:
    tensors = {
        f"{tap.module}:{tap.side}:{name}": vector.detach().float().cpu().clone()
        for tap, edit in edits.items()
        for name, vector in vars(edit).items()
        if vector is not None
    }
    save_file(tensors, folder / FILE)


@contextmanager
def applied(
    lm: LanguageModel, folder: Path, strength: float = 1.0, answers_only: bool = False
) -> Iterator[LanguageModel]:
    vectors: dict[Tap, dict[str, Tensor]] = {}
    for key, vector in load_file(folder / FILE, str(lm.engine.device)).items():
        module, side, name = key.split(":")
        vectors.setdefault(Tap(module, side), {})[name] = vector * strength if name == "shift" else vector
    with changed(lm.engine, {tap: Affine(**each) for tap, each in vectors.items()}, 0 if answers_only else None):
        yield lm
