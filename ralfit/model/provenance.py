"""What an adapter or a merged model was trained on, and on which weights. Nothing here loads a model."""

import hashlib
import json
import os.path
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ralfit.config import ModelConfig
from ralfit.data.question import Question
from ralfit.errors import InputError
from ralfit.model.source import model_folder
from ralfit.progress import caution, notice

TRAINED_ON, BASE_MODEL = "trained_on.json", "base_model.json"
SAMPLES, SAMPLE_BYTES = 256, 1024


def record(folder: Path, questions: Iterable[Question], model: ModelConfig, start: Path | None = None) -> None:
    """Leaves beside an adapter what it must not be scored on, and a fingerprint of the weights that it belongs to."""
    links = {link for question in questions for link in question.links} | trained_links(model_folder(model), start)
    (folder / TRAINED_ON).write_text(json.dumps(sorted(links)))
    (folder / BASE_MODEL).write_text(json.dumps({"weights": _fingerprint(model)}))


def trained_links(*folders: Path | None) -> set[str]:
    """The `Question.links` of all that these adapters, policies or merged models were trained on."""
    return {str(link) for folder in folders if (path := _find(folder, TRAINED_ON)) for link in _read_json(path, list)}


def unseen_by(model: ModelConfig, adapter: Path | None, questions: Sequence[Question]) -> list[Question]:
    """Leaves out the questions that the model or the adapter was trained on, with all that are linked to them."""
    seen, subject = trained_links(model_folder(model, weights=False), adapter), "adapter" if adapter else "model"
    unseen = [question for question in questions if seen.isdisjoint(question.links)]
    if dropped := len(questions) - len(unseen):
        if not unseen:
            raise InputError(f"the {subject} was trained on all {dropped} questions; score it on other data")
        notice(f"{dropped} of {len(questions)} questions are left out: the {subject} was trained on them.")
    return unseen


def check_adapter(folder: Path, model: ModelConfig) -> None:
    """`folder` is a PEFT adapter, or a method's policy."""
    if not folder.is_dir():
        raise InputError(f"no adapter folder at {folder}")
    if (peft := folder / "adapter" if (folder / "policy.json").is_file() else folder).is_dir():
        _check_peft(peft)
    if not _find(folder, TRAINED_ON):
        notice("The adapter has no trained_on.json, so questions that it was trained on may be among those scored.")
    if base := _find(folder, BASE_MODEL):
        if _read_json(base, dict).get("weights") != _fingerprint(model):
            caution(f"The adapter was trained on other base weights than those of {Path(model.name).name}.")
    elif settings := _find(folder, "adapter_config.json"):
        named = Path(_read_json(settings, dict).get("base_model_name_or_path") or model.name).name
        if named != Path(model.name).name:
            notice(f"The adapter names {named} as its base model, and is scored on {Path(model.name).name}.")


def check_trainable(folder: Path) -> None:
    """Whether training can continue from this adapter."""
    if not os.path.isdir(folder):  # noqa: PTH112  (Path raises on a long name)
        raise InputError(f"no adapter folder at {folder}")
    _check_peft(folder)
    names = safe_open(folder / "adapter_model.safetensors", "numpy").keys()
    if not names or not all(name.endswith((".lora_A.weight", ".lora_B.weight")) for name in names):
        raise InputError(f"{folder} is not a plain LoRA, so training cannot continue from it")


def _find(folder: Path | None, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / "adapter" / name, folder / name) if folder else ()), None)


def _fingerprint(model: ModelConfig) -> str:
    """From evenly spaced samples, since reading all of a large model takes a minute."""
    digest = hashlib.sha256()
    for path in sorted(model_folder(model).glob("*.safetensors")):
        with path.open("rb") as file:
            for number in range(SAMPLES):
                file.seek(number * path.stat().st_size // SAMPLES)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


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
