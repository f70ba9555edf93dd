"""Where a model's files are. This imports no torch, so a cached run can name its model without loading it."""

import json
import os
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ralfit.config import ModelConfig
from ralfit.errors import DownloadError, InputError, UnreachableError
from ralfit.process import operator_allows

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def local_folder(config: ModelConfig) -> Path | None:
    folder = Path(os.path.expanduser(config.name))  # noqa: PTH111  (Path raises on an unknown ~user or a long name)
    if os.path.isdir(folder):  # noqa: PTH112
        if (folder / "config.json").is_file():
            return folder.resolve()
        raise _not_a_model(config.name, [path.name for path in folder.iterdir()])
    if os.path.isfile(folder):  # noqa: PTH113
        raise _not_a_model(config.name, [folder.name])
    if config.name.startswith((".", "/", "~")) or config.name.count("/") > 1:
        raise InputError(f"no model folder at {config.name}")
    return None


def model_files(folder: Path) -> list[Path]:
    patterns = [*_SMALL_FILES, "*.safetensors", "pytorch_model*.bin", "*.py"]
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def hub_snapshot(config: ModelConfig) -> Path:
    """The Hub cache's folder for this model, named by its commit. Only config.json is fetched.

    A named branch or tag is looked up on the Hub each time; offline, the copy already downloaded stands for it.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        found = None if config.revision else try_to_load_from_cache(config.name, "config.json")
        if not isinstance(found, str):
            found = hf_hub_download(config.name, "config.json", revision=config.revision)
    except errors.GatedRepoError:
        raise InputError(_gated(config.name)) from None
    except errors.RemoteEntryNotFoundError:
        raise _not_a_model(config.name, _hub_files(config)) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{config.name} has no branch, tag or commit {config.revision}") from None
    except errors.RepositoryNotFoundError:
        raise InputError(f"unknown model {config.name}: no such folder, and the Hub has no such model") from None
    except errors.HFValidationError:
        raise InputError(f"unknown model {config.name}: no such folder, and not a Hub name") from None
    except Exception as error:  # whatever the network library raised
        cause = _cause(error)
        raise UnreachableError(f"unknown model {config.name}: no such folder, and the Hub gave {cause}") from None
    return Path(found).parent


def pinned(config: ModelConfig) -> ModelConfig:
    """With a Hub model's commit as its revision, so that the Hub is not asked again and the model cannot change."""
    return config if local_folder(config) else config.model_copy(update={"revision": hub_snapshot(config).name})


def read_settings(path: Path) -> dict[str, Any]:
    """One of a model's JSON files, or nothing if it has none."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def model_settings(config: ModelConfig) -> dict[str, Any]:
    return read_settings((local_folder(config) or hub_snapshot(config)) / "config.json")


def has_chat_template(config: ModelConfig) -> bool:
    folder = model_folder(config, weights=False)
    in_own_file = any((folder / f"chat_template.{suffix}").is_file() for suffix in ("jinja", "json"))
    return in_own_file or bool(read_settings(folder / "tokenizer_config.json").get("chat_template"))


def stored_quantization(config: ModelConfig) -> str | None:
    """How the checkpoint's weights are quantised, from config.json alone. What cannot be tuned is refused."""
    settings = model_settings(config)
    text = settings.get("text_config") or {}
    stored = settings.get("quantization_config") or text.get("quantization_config") or {}
    method = stored.get("quant_method") if stored else None
    if stored.get("load_in_4bit") or stored.get("load_in_8bit"):
        method = "bitsandbytes"
    if "quantization" in settings and not method:
        method = "MLX"
    if (stored or method) and method not in ("fp8", "mxfp4", "bitsandbytes"):
        raise InputError(
            f"{config.name} is quantised with {method or 'an unnamed method'}, which cannot be tuned. "
            "Use the model that it was made from, with model.quantize=4bit if memory is short"
        )
    if method in ("fp8", "mxfp4") and config.quantize == "4bit":
        raise InputError(f"{config.name} is stored as {method}; model.quantize=4bit needs the unquantised model")
    if (method == "bitsandbytes" or config.quantize == "4bit") and not find_spec("bitsandbytes"):
        raise InputError(f"{config.name} in 4 or 8 bits needs bitsandbytes: install ralfit with its `4bit` extra")
    return method


def model_folder(config: ModelConfig, weights: bool = True) -> Path:
    """A folder with the model's files, downloaded if need be."""
    config = pinned(config)
    stored_quantization(config)
    if (folder := local_folder(config)) is None:
        folder = hub_snapshot(config)
        if not _complete(folder, weights):
            _download(config, folder.name, [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES)
        elif not (folder / "generation_config.json").exists():  # it names end tokens, but a model need not have one
            with suppress(DownloadError):
                _download(config, folder.name, _SMALL_FILES)
        if weights and not any(folder.glob("*.safetensors")) and operator_allows("PICKLE"):
            _download(config, folder.name, ["pytorch_model*.bin"])
        if operator_allows("REMOTE_CODE") and not any(folder.glob("*.py")):
            _download(config, folder.name, ["*.py"])
    if weights and not any(folder.glob("*.safetensors")) and not operator_allows("PICKLE"):
        raise InputError(f"{config.name} has no safetensors weights; set RALFIT_ALLOW_PICKLE=1 to load a pickle")
    return folder


def check_weights(config: ModelConfig) -> None:
    """Reads only their headers, which give each file's length."""
    from safetensors import SafetensorError, safe_open

    folder = model_folder(config)
    for name in _shards(folder) if any(folder.glob("*.safetensors")) else ():
        try:
            with safe_open(folder / name, "np"):
                continue
        except (SafetensorError, OSError):
            raise InputError(f"{name} of {config.name} is missing or damaged; download it again") from None


def _shards(folder: Path) -> list[str]:
    index = read_settings(folder / "model.safetensors.index.json")
    return sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]


def _complete(folder: Path, weights: bool) -> bool:
    vocabulary = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model", "spiece.model"))
    return vocabulary and all(
        (folder / name).exists() for name in ["tokenizer_config.json", *(_shards(folder) if weights else ())]
    )


def _hub_files(config: ModelConfig) -> list[str]:
    from huggingface_hub import list_repo_files

    try:
        return list_repo_files(config.name, revision=config.revision)
    except Exception:  # the list only makes a refusal more helpful
        return []


def _not_a_model(name: str, files: list[str]) -> InputError:
    if "adapter_config.json" in files:
        return InputError(f"{name} is an adapter: give its base model with --model, and the adapter with --adapter")
    if any(file.endswith(".gguf") for file in files):
        return InputError(
            f"{name} is in GGUF, which cannot be tuned: give the model that it was converted from, "
            "then use `ralfit export --format gguf`"
        )
    return InputError(f"{name} is not a model's folder or repository: it has no config.json")


def _download(config: ModelConfig, commit: str, patterns: list[str]) -> None:
    from huggingface_hub import errors, snapshot_download

    try:
        snapshot_download(
            config.name, revision=commit, allow_patterns=patterns, ignore_patterns=["*/*", "consolidated*"]
        )
    except errors.GatedRepoError:
        raise InputError(_gated(config.name)) from None
    except Exception as error:
        raise DownloadError(f"could not download {config.name}: {_cause(error)}") from None


def _gated(name: str) -> str:
    return f"{name} is gated: ask for access at https://huggingface.co/{name}, then run `hf auth login`"


def _cause(error: BaseException) -> str:
    root = error.__cause__ or error
    status = getattr(getattr(root, "response", None), "status_code", None)
    text = re.sub(r"Bearer .*|hf_\w{20,}", "<token>", str(root).partition("\n")[0])  # a bad header is quoted in full
    return f"HTTP {status}" if status else f"{type(root).__name__}: {text}"
