"""Where a model's files are. This imports no torch, so a cached run can name its model without loading it."""

import json
import os
import re
from pathlib import Path

from ralfit.config import ModelConfig
from ralfit.errors import DownloadError, InputError, UnreachableError
from ralfit.process import operator_allows

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def local_folder(config: ModelConfig) -> Path | None:
    folder = Path(os.path.expanduser(config.name))  # noqa: PTH111  (Path raises on an unknown ~user or a long name)
    if os.path.isdir(folder):  # noqa: PTH112
        if (folder / "config.json").is_file():
            return folder.resolve()
        hint = "; give an adapter with --adapter" if (folder / "adapter_config.json").is_file() else ""
        raise InputError(f"{folder} is not a model: it has no config.json{hint}")
    if config.name.startswith((".", "/", "~")) or config.name.count("/") > 1:
        raise InputError(f"no model folder at {config.name}")
    return None


def model_files(folder: Path) -> list[Path]:
    patterns = [*_SMALL_FILES, "*.safetensors", "pytorch_model*.bin", "*.py"]
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def hub_snapshot(config: ModelConfig) -> Path:
    """The Hub cache's folder for this model, named by its commit. Only config.json is fetched, and only once."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(config.name, "config.json", revision=config.revision)
        found = (
            known if isinstance(known, str) else hf_hub_download(config.name, "config.json", revision=config.revision)
        )
    except errors.GatedRepoError:
        raise InputError(_gated(config.name)) from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError):
        raise InputError(f"unknown model {config.name}: no such folder, and the Hub has no such model") from None
    except errors.HFValidationError:
        raise InputError(f"unknown model {config.name}: no such folder, and not a Hub name") from None
    except Exception as error:  # whatever the network library raised
        cause = _cause(error)
        raise UnreachableError(f"unknown model {config.name}: no such folder, and the Hub gave {cause}") from None
    return Path(found).parent


def model_folder(config: ModelConfig, weights: bool = True) -> Path:
    """A folder with the model's files, downloaded if need be."""
    if (folder := local_folder(config)) is None:
        folder = hub_snapshot(config)
        if not _complete(folder, weights):
            _download(config, folder.name, [*_SMALL_FILES, *["*.safetensors"] * weights])
        if weights and not any(folder.glob("*.safetensors")) and operator_allows("PICKLE"):
            _download(config, folder.name, ["pytorch_model*.bin"])
        if operator_allows("REMOTE_CODE") and not any(folder.glob("*.py")):
            _download(config, folder.name, ["*.py"])
    if weights and not any(folder.glob("*.safetensors")) and not operator_allows("PICKLE"):
        raise InputError(f"{config.name} has no safetensors weights; set RALFIT_ALLOW_PICKLE=1 to load a pickle")
    return folder


def _complete(folder: Path, weights: bool) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return all(
        (folder / name).exists() for name in ["tokenizer_config.json", "tokenizer.json", *(shards if weights else ())]
    )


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
