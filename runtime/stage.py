"""A stage is a function that writes one artifact. Its arguments are its cache key."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ralfit.config import Config, dotted
from ralfit.config.resolver import PATHS
from ralfit.progress import Watcher, watching
from ralfit.runtime.session import Session, library_versions
from ralfit.runtime.ui import ProgressBar
from ralfit.storage.artifacts import CacheKey, Ref
from ralfit.storage.models import resolved
from ralfit.storage.runs import TaskRecord
from ralfit.storage.store import Workspace

if TYPE_CHECKING:
    from ralfit.model.language_model import LanguageModel


@dataclass
class Outside:
    """An argument that is no artifact. Only its digest is in the key; with none, it must not affect the result."""

    value: Any
    digest: str | None = None


class Stage(NamedTuple):
    function: Callable[..., None]
    folder: str  # of the store
    version: int  # raise it when the function's output changes
    reads: tuple[str, ...]  # the options, or sections of options, that it depends on
    needs_device: bool

    def key(self, config: Config, arguments: Mapping[str, object]) -> CacheKey:
        given, sections = dict(leaves(arguments)), tuple(f"{name}." for name in self.reads)
        options = {
            name: value for name, value in dotted(config.model_dump()).items() if f"{name}.".startswith(sections)
        }
        options |= {name: value for name, value in given.items() if not isinstance(value, Ref | Outside)}
        inputs: dict[str, Ref | str] = {name: value for name, value in given.items() if isinstance(value, Ref)}
        inputs |= {name: value.digest for name, value in given.items() if isinstance(value, Outside) and value.digest}
        options = {name: value for name, value in options.items() if name not in PATHS}  # they count by content
        return CacheKey(self.folder, self.version, options, inputs)


def stage(folder: str, version: int, *reads: str, needs_device: bool = False) -> Callable[[Callable[..., None]], Stage]:
    return lambda function: Stage(function, folder, version, reads, needs_device)


def leaves(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """The values inside nested dicts, lists and tuples, each under its dotted path."""
    if isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(each, f"{name}.{key}".lstrip("."))
    else:
        yield name, value


class Done(NamedTuple):
    ref: Ref
    computed: bool


class Call(Watcher):
    """One run of a stage, and the first argument of its function."""

    space: Workspace

    def __init__(self, stage: Stage, session: Session, config: Config, arguments: Mapping[str, object]) -> None:
        self.stage, self.session, self.config, self.arguments = stage, session, config, arguments
        self.name, self.key = "", stage.key(config, arguments)
        self.bar: ProgressBar | None = None

    @property
    def out(self) -> Path:
        return self.space.out

    def write_json(self, name: str, value: object) -> None:
        (self.out / name).write_text(json.dumps(value, indent=2, allow_nan=False))

    def load(self, model: Ref) -> "LanguageModel":
        choice = resolved(model)
        self.space.environment |= {"device": choice.device, "dtype": choice.dtype}
        return self.session.load(self.config, choice)

    def stored(self) -> Ref | None:
        self.session.runs.pin(self.session.run, self.key)
        return None if self.session.again(self.name) else self.session.store.find(self.key)

    def run(self) -> Done:
        session, started = self.session, time.monotonic()
        ref, computed = self.stored(), False
        if ref is None:
            if self.stage.needs_device:
                session.take_device()  # before the artifact's lock, or two runs could wait for each other
            ref, computed = session.store.produce(self.key, self.build, session.again(self.name))
        seconds, path = time.monotonic() - started, session.store.relative(ref.path)
        record = TaskRecord(name=self.name, state="computed" if computed else "cached", seconds=seconds, path=path)
        session.runs.add_task(session.run, record)
        return Done(ref, computed)

    def build(self, space: Workspace) -> None:
        self.space = space
        space.environment |= library_versions()
        with watching(self):
            self.stage.function(self, **self.arguments)

    def progress(self, done: int, total: int) -> None:
        self.session.check_stop()
        if self.bar:
            self.bar.update(done, total)

    def notice(self, message: str) -> None:
        if message not in self.space.notices:
            self.space.notices.append(message)
        self.session.tell(message)
