"""Running out of memory: how to recognise it, and how far work shrinks until it is tried at full size again."""

import gc
from dataclasses import dataclass

import torch

# A CPU and Apple's GPUs raise a plain RuntimeError, as do CUDA's libraries.
_MESSAGES = ("allocate memory", "out of memory", "Invalid buffer size", "_ALLOC_FAILED")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(each in str(error) for each in _MESSAGES)


def release_memory() -> None:
    """A dropped model lives on in reference cycles, and then in the GPU allocator's cache."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


@dataclass
class Pressure:
    """The shortage may be one long passage or another program, so it is forgotten, more slowly each time."""

    halvings: int = 0
    wait: int = 1  # successes before the next try at full size
    successes: int = 0

    def failed(self) -> None:
        if not self.halvings:
            self.wait *= 4
        self.halvings, self.successes = self.halvings + 1, 0

    def succeeded(self) -> None:
        self.successes += 1
        if self.successes >= self.wait:
            self.halvings = 0
