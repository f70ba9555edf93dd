"""What the tasks of one run share: the store, the device, and the one model that stays loaded."""

import gc
import logging
import os
import socket
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from ralfit.config import Config, ModelConfig
from ralfit.errors import RalfitError
from ralfit.storage.keys import digest_of
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store, Workspace
from ralfit.tasks.identity import model_identity
from ralfit.tasks.ui import UiPublisher

if TYPE_CHECKING:
    from ralfit.model.language_model import LanguageModel

LIBRARIES = ("ralfit", "torch", "transformers", "peft", "trl", "datasets", "scikit-learn", "pyarrow", "prefect")

log = logging.getLogger("ralfit")


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


class Stopped(BaseException):
    """Ends a task on a thread that signals cannot reach."""


class Session:
    def __init__(self, store: Store, run: str, rerun: list[str], redone: Collection[str] = ()) -> None:
        self.store, self.run, self.rerun, self.redone = store, run, rerun, redone
        self.runs, self.ui = Runs(store), UiPublisher()
        self.stopping = threading.Event()
        self._identities: dict[ModelConfig, str] = {}
        self._resident: tuple[object, LanguageModel] | None = None
        self._told: set[str] = set()
        self._device = store.lock(
            f"device-{digest_of([socket.gethostname(), os.environ.get('CUDA_VISIBLE_DEVICES')])[:12]}"
        )
        self._taking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.store, self.run, self.rerun, self.redone, dict(self._identities))

    def again(self, name: str) -> bool:
        """Whether the task is to be computed though it is stored. An earlier attempt of the run may have done so."""
        return name not in self.redone and any(fnmatchcase(name, pattern) for pattern in self.rerun)

    def identity(self, config: Config) -> str:
        if config.model not in self._identities:
            self._identities[config.model] = model_identity(self.store, config.model)
        return self._identities[config.model]

    def model_inputs(self, config: Config) -> dict[str, str]:
        """The model as an input of a task that runs it."""
        return {"model": self.identity(config), "precision": f"{config.model.dtype}, {config.model.quantize}"}

    def tell(self, notice: str) -> None:
        """Once a run, however many of its tasks have the same to say."""
        if notice not in self._told:
            self._told.add(notice)
            log.warning(notice)

    def check_stop(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def take_device(self) -> None:
        """Held until the run ends, since its model stays in the device's memory."""
        with self._taking:
            while not self._device.is_locked:
                self.check_stop()
                with suppress(Timeout):
                    self._device.acquire(timeout=0.5, poll_interval=0.1)
                    return
                self.tell("Another run is using the device; waiting for it to end (see `ralfit runs`).")

    def lm(self, config: Config, space: Workspace) -> "LanguageModel":
        from ralfit.model.language_model import LanguageModel

        wanted = (config.model, config.runtime.device, config.runtime.pack_tokens)
        if self._resident is None or self._resident[0] != wanted:
            self._unload()
            log.info("loading %s", config.model.name)
            loaded = LanguageModel.load(config.model, config.runtime)
            if model_identity(self.store, config.model) != self.identity(config):
                raise RalfitError(f"{config.model.name} is no longer the model that this run began with")
            self._resident = wanted, loaded
            log.info("model loaded")
        engine = self._resident[1].engine
        space.environment |= {"device": engine.device.type, "dtype": str(engine.model.dtype).removeprefix("torch.")}
        return self._resident[1]

    def close(self) -> None:
        interrupted = self.stopping.is_set()
        self.stopping.set()
        self._unload()
        self._device.release(force=True)
        self.ui.close(patience=0.5 if interrupted else 10)

    def _unload(self) -> None:
        if self._resident:
            self._resident = None
            gc.collect()
            sys.modules["torch"].cuda.empty_cache()


class _WorkerSession(Session):
    def take_device(self) -> None:
        """Ray has reserved one for the task."""


_joined: dict[str, Session] = {}


def _on_worker(
    store: Store, run: str, rerun: list[str], redone: Collection[str], identities: dict[ModelConfig, str]
) -> Session:
    """One session for all tasks that a worker process gets from a run, so that its model stays loaded."""
    if run not in _joined:
        _joined[run] = _WorkerSession(store, run, rerun, redone)
    _joined[run]._identities |= identities
    return _joined[run]
