"""What `--adapter` names: a folder, or a run in the store."""

import os.path
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ralfit.config import dotted
from ralfit.errors import InputError
from ralfit.storage.finished import finished_run
from ralfit.storage.runs import Runs
from ralfit.storage.store import Store


def named_adapter(name: str, model: str | None) -> tuple[Path, dict[str, object], Path | None]:
    """Its folder; for a run also the options that it is served with and its probe's folder, but for a given `model`."""
    if os.path.exists(path := os.path.expanduser(name)) or not re.fullmatch(r"last|[0-9a-f-]+", name):  # noqa: PTH110, PTH111
        return Path(path), {}, None
    done = finished_run(Runs(Store()), name)
    options = {key: value for key, value in done.serving_options.items() if not (model and key.startswith("model."))}
    same = model in (None, done.config.model.name)
    return done.policies[0].path, options, done.chances.path if done.chances and same else None


def continuing(name: str | None, model: str | None, options: Mapping[str, Any] | None) -> dict[str, object]:
    """`options`, with those that make a run continue from the adapter, if one is named."""
    if not name:
        return dict(options or {})
    folder, inherited, _ = named_adapter(name, model)
    if os.path.isfile(folder / "policy.json") and not (folder := folder / "adapter").is_dir():  # noqa: PTH113
        raise InputError(f"the method of {name} makes no LoRA adapter, so there is nothing to continue from")
    return inherited | {"train.adapter": str(folder)} | dotted(options or {})
