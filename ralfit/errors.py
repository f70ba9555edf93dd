"""Failures whose message is enough for the user: they are shown without a traceback."""

import traceback


class RalfitError(Exception):
    """The work failed. Commands exit with 1."""


class InputError(RalfitError):
    """The user's file, option or model is at fault. Commands exit with 2."""


class DownloadError(RalfitError):
    """A fault that may pass: the task that meets it tries again."""


class UnreachableError(DownloadError, InputError):
    """The Hub did not say whether it has the model or the data set."""


def without_frames(error: Exception) -> Exception:
    """For an error that is kept: its frames would keep the model alive. The traceback stays, as the last note."""
    error.add_note("".join(traceback.format_exception(error)).rstrip())
    error.__traceback__ = error.__cause__ = error.__context__ = None
    if isinstance(error, AttributeError):
        error.obj = None
    return error
