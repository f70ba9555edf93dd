"""A policy is what a method produces: a folder of saved edits, listed in policy.json.

An edit is a context manager `applied(lm, folder, **settings)`, which yields the edited model and afterwards leaves it
as it found it.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from ralfit.edits import affine, hesitation, latent, lora, weak_contrast
from ralfit.model.language_model import LanguageModel

Edit = Callable[..., AbstractContextManager[LanguageModel]]
STORED_AS: dict[Edit, str] = {
    affine.applied: "affine",
    hesitation.applied: "hesitation",
    latent.applied: "latent",
    lora.applied: "lora",
    weak_contrast.applied: "weak_contrast",
}


def save_policy(folder: Path, edit: Edit, parameters: int, **settings: float) -> None:
    """`parameters` counts what was trained."""
    policy = {"edits": {STORED_AS[edit]: settings}, "parameters": parameters}
    (folder / "policy.json").write_text(json.dumps(policy, indent=2))


@contextmanager
def applied(lm: LanguageModel, folder: Path | None) -> Iterator[LanguageModel]:
    """The model under the policy in `folder`: None is the base model, and a bare PEFT adapter is a policy too."""
    with ExitStack() as stack:
        if folder and (listed := folder / "policy.json").exists():
            edits = json.loads(listed.read_bytes())["edits"]
            for edit, name in STORED_AS.items():
                lm = stack.enter_context(edit(lm, folder, **edits[name])) if name in edits else lm
        elif folder:
            stack.enter_context(lora.loaded(lm.engine.model, folder))
        yield lm
