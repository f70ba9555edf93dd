"""Input past these is refused before any work is done on it."""

from ralfit.errors import InputError

MAX_FILE_BYTES = 2**30  # after unpacking
MAX_QUESTION_CHARS = 100_000  # each of question, context, system prompt and earlier turn
MAX_ANSWER_CHARS = 20_000
MAX_ANSWERS = 200  # of one question, after its rows are merged
MAX_OPTIONS = 26  # one letter each


def check_size(name: object, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_FILE_BYTES:,} bytes; use a part of it")
