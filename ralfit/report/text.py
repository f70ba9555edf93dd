"""Users' text on a terminal."""

import sys


def printable(text: str) -> str:
    """Escape what a terminal would obey, or could not encode, so that a file's text is only ever shown."""
    shown = "".join(char if char.isprintable() or char in "\n\xa0" else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)
