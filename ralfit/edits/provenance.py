"""Checks an adapter's files without loading it, and says what it was trained on."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.progress import notice


def unseen_by(adapter: Path | None, questions: Sequence[Question]) -> list[Question]:
    """Checks the adapter's files, and leaves out the questions that it was trained on, with their near-duplicates."""
    seen = _trained_groups(adapter) if adapter else set()
    unseen = [question for question in questions if question.group not in seen]
    if dropped := len(questions) - len(unseen):
        if not unseen:
            raise InputError(f"the adapter was trained on all {dropped} questions; score it on other data")
        notice(f"{dropped} of {len(questions)} questions are left out: the adapter was trained on them.")
    return unseen


def _trained_groups(folder: Path) -> set[str]:
    if not folder.is_dir():
        raise InputError(f"no adapter folder at {folder}")
    policy = (folder / "policy.json").is_file()
    peft = folder / "adapter" if policy else folder
    if peft.is_dir():
        _check_peft(peft)
    record = next((path for place in (peft, folder) if (path := place / "trained_on.json").is_file()), None)
    if record is None:
        notice("The adapter has no trained_on.json, so questions that it was trained on may be among those scored.")
        return set()
    return set(map(str, _read_json(record, list)))


def _check_peft(folder: Path) -> None:
    if not (folder / "adapter_config.json").is_file():
        raise InputError(f"{folder} is not an adapter: it has no adapter_config.json")
    settings, weights = _read_json(folder / "adapter_config.json", dict), folder / "adapter_model.safetensors"
    if "peft_type" not in settings:
        raise InputError(f"{folder / 'adapter_config.json'} names no peft_type")
    if settings.get("num_virtual_tokens"):  # these act in PEFT's wrapper, which the engine does not call
        raise InputError(f"{folder} is a prompt-learning adapter, and ralfit scores only those that edit modules")
    if not weights.is_file():
        pickle = "; its adapter_model.bin is a pickle, which can run code" * (folder / "adapter_model.bin").exists()
        raise InputError(f"{folder} has no {weights.name}{pickle}")
    try:
        safe_open(weights, "numpy")
    except (SafetensorError, OSError) as error:
        raise InputError(f"{weights} is damaged: {error}") from None


def _read_json(path: Path, kind: type) -> Any:
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, OSError):
        value = None
    if not isinstance(value, kind):
        raise InputError(f"{path} is not a JSON {'list' if kind is list else 'object'}")
    return value
