"""An export is made to be shared, and the user's folders are no part of it."""

import json
import os

from ralfit.config import Config, dotted


def public_name(name: str) -> str:
    """A Hub name as it is, and of a local path its last part."""
    path = os.path.expanduser(name)  # noqa: PTH111  (Path raises on an unknown ~user or a long name)
    is_local = os.path.isabs(path) or os.path.exists(path)  # noqa: PTH110, PTH117
    return os.path.basename(os.path.abspath(path)) if is_local else name  # noqa: PTH100, PTH119


def without_folders[Shared](value: Shared, config: Config) -> Shared:
    """Anything that JSON can hold, with each path that an option names cut to its last part."""
    text = json.dumps(value)
    options = dotted(config.model_dump()).values()
    names = [each for option in options for each in (option if isinstance(option, list | tuple) else [option])]
    for path in sorted((name for name in names if isinstance(name, str) and os.sep in name), key=len, reverse=True):
        if os.path.dirname(path).strip(os.sep):  # noqa: PTH120
            text = text.replace(json.dumps(path)[1:-1], json.dumps(public_name(path))[1:-1])
    return json.loads(text)
