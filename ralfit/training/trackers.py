"""Experiment trackers, through accelerate's wrappers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ralfit.config import Config, dotted


@contextmanager
def tracking(config: Config, folder: Path) -> Iterator[Callable[[dict[str, float], int], None]]:
    """Yields `log(values, step)`. `folder` is for the trackers that write files."""
    trackers = []
    with ExitStack() as stack:
        for name in config.runtime.report_to:
            from accelerate.tracking import LOGGER_TYPE_TO_CLASS

            kind = LOGGER_TYPE_TO_CLASS[name]
            tracker = kind("ralfit", str(folder)) if kind.requires_logging_directory else kind("ralfit")
            tracker.start()
            stack.callback(tracker.finish)
            options = dotted(config.model_dump(include={"seed", "model", "method", "probe", "allocate", "train"}))
            tracker.store_init_configuration({key: str(value) for key, value in options.items()})
            trackers.append(tracker)

        def log(values: dict[str, float], step: int) -> None:
            for each in trackers:
                each.log(values, step=step)

        yield log
