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
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from ralfit.config import Config
from ralfit.errors import RalfitError
from ralfit.runtime.ui import UiPublisher
from ralfit.storage.keys import digest_of
from ralfit.storage.models import ResolvedModel, model_identity
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store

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
    def __init__(self, store: Store, run: str, rerun: Collection[str], redone: Collection[str] = ()) -> None:
        self.store, self.run, self.rerun, self.redone = store, run, rerun, redone
        self.runs, self.ui = Runs(store), UiPublisher()
        self.stopping = threading.Event()
        self._resident: tuple[object, LanguageModel] | None = None
        self.notices: set[str] = set()
        self._device = store.lock(
            f"device-{digest_of([socket.gethostname(), os.environ.get('CUDA_VISIBLE_DEVICES')])[:12]}"
        )
        self._taking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.store.root, self.run, tuple(self.rerun), frozenset(self.redone))

    def again(self, name: str) -> bool:
        """Whether the task is to be computed though it is stored. An earlier attempt of the run may have done so."""
        return name not in self.redone and any(fnmatchcase(name, pattern) for pattern in self.rerun)

    def tell(self, notice: str) -> None:
        """Once a run, however many of its tasks have the same to say."""
        if notice not in self.notices:
            self.notices.add(notice)
            log.warning(notice)

    def check_stop(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def take_device(self) -> None:
        """Held until the run ends, since its model stays in the device's memory."""
        waiting = False
        with self._taking:
            while not self._device.is_locked:
                self.check_stop()
                with suppress(Timeout):
                    self._device.acquire(timeout=0.5, poll_interval=0.1)
                    return
                if not waiting:
                    log.warning("Another run is using the device; waiting for it to end (see `ralfit runs`).")
                waiting = True

    def load(self, config: Config, resolved: ResolvedModel) -> "LanguageModel":
        from ralfit.model.language_model import LanguageModel

        if self._resident is None or self._resident[0] != (resolved, config.runtime.pack_tokens):
            self._unload()
            log.info("loading %s", config.model.name)
            config = resolved.applied_to(config)
            loaded = LanguageModel.load(config.model, config.runtime)
            if model_identity(self.store, config.model) != resolved.identity:
                raise RalfitError(f"{config.model.name} is no longer the model that this run began with")
            self._resident = (resolved, config.runtime.pack_tokens), loaded
            log.info("model loaded")
        return self._resident[1]

    def close(self) -> None:
        interrupted = self.stopping.is_set()
        self.stopping.set()
        self._unload()
        self._device.release(force=True)
        self.ui.close(timeout=0.5 if interrupted else 10)

    def _unload(self) -> None:
        if self._resident:
            self._resident = None
            gc.collect()
            sys.modules["torch"].cuda.empty_cache()


class _WorkerSession(Session):
    def take_device(self) -> None:
        """Ray has reserved one for the task."""


@cache
def _on_worker(root: Path, run: str, rerun: tuple[str, ...], redone: frozenset[str]) -> Session:
    """One session for all tasks that a worker process gets from a run, so that its model stays loaded."""
    return _WorkerSession(Store(root), run, rerun, redone)
