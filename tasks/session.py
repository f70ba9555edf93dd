"""What the tasks of one run share: the store, the device, and the one model that stays loaded."""

import gc
import os
import socket
import sys
import threading
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from ralfit.storage.keys import digest_of
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store, Workspace

from ralfit.config import Config, ModelConfig
from ralfit.engine.source import hub_snapshot, local_folder, model_files

if TYPE_CHECKING:
    from ralfit.engine.respondent import Respondent

LIBRARIES = ("ralfit", "torch", "transformers", "peft", "trl", "datasets", "scikit-learn", "pyarrow", "prefect")


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def model_identity(store: Store, config: ModelConfig) -> str:
    """A Hub model's commit, or the digest of a folder's files."""
    if (folder := local_folder(config)) is None:
        return f"{config.name}@{hub_snapshot(config).name}"
    return digest_of({path.name: store.remembered_digest(path) for path in model_files(folder)})


class Session:
    def __init__(self, store: Store, run: str, rerun: list[str]) -> None:
        self.store, self.run, self.rerun = store, run, rerun
        self.runs = Runs(store)
        self._identities: dict[ModelConfig, str] = {}
        self._resident: tuple[object, Respondent] | None = None
        self._device = store.lock(
            f"device-{digest_of([socket.gethostname(), os.environ.get('CUDA_VISIBLE_DEVICES')])[:12]}"
        )
        self._taking = threading.Lock()

    def identity(self, config: Config) -> str:
        if config.model not in self._identities:
            self._identities[config.model] = model_identity(self.store, config.model)
        return self._identities[config.model]

    def model_inputs(self, config: Config) -> dict[str, str]:
        """The model as an input of a task that runs it."""
        return {"model": self.identity(config), "precision": f"{config.model.dtype}, {config.model.quantize}"}

    def take_device(self) -> None:
        """Held until the run ends, since its model stays in the device's memory."""
        with self._taking:
            if not self._device.is_locked:
                self._device.acquire()

    def respondent(self, config: Config, space: Workspace) -> "Respondent":
        from ralfit.engine.respondent import Respondent

        wanted = (config.model, config.runtime.device, config.runtime.pack_tokens)
        if self._resident is None or self._resident[0] != wanted:
            self._unload()
            self._resident = wanted, Respondent.load(config.model, config.runtime)
        engine = self._resident[1].engine
        space.environment |= {"device": engine.device.type, "dtype": str(engine.model.dtype).removeprefix("torch.")}
        return self._resident[1]

    def close(self) -> None:
        self._unload()
        self._device.release(force=True)

    def _unload(self) -> None:
        if self._resident:
            self._resident = None
            gc.collect()
            sys.modules["torch"].cuda.empty_cache()
