"""A policy is what a method produces: a folder of saved edits, listed in policy.json.

An edit is a file of this package with a context manager `applied(lm, folder, **settings)`, which yields the
edited lm and leaves the model as it found it.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ralfit.model.language_model import LanguageModel


def save_policy(folder: Path, edits: dict[str, dict[str, Any]], parameters: int) -> None:
    """`edits` maps each edit's file name to its settings; `parameters` counts what was trained."""
    (folder / "policy.json").write_text(json.dumps({"edits": edits, "parameters": parameters}, indent=2))


@contextmanager
def applied(lm: LanguageModel, folder: Path | None) -> Iterator[LanguageModel]:
    """The model under the policy in `folder`: None is the base model, and a bare PEFT adapter is a policy too."""
    edits: dict[str, dict[str, Any]] = {}
    if folder is not None:
        listed = folder / "policy.json"
        edits = json.loads(listed.read_bytes())["edits"] if listed.exists() else {"lora": {"subfolder": ""}}
    with ExitStack() as stack:
        for kind, settings in edits.items():
            edit = import_module(f"ralfit.edits.{kind}")
            lm = stack.enter_context(edit.applied(lm, folder, **settings))
        yield lm
