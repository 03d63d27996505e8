"""The one error that users see."""

import traceback


class JobError(Exception):
    """The job cannot be done. The message names the cause and the remedy."""


class Interrupted(JobError):
    def __init__(self, message: str = "interrupted") -> None:
        super().__init__(message)


def internal_error(error: Exception) -> str:
    """Our own exception must never pass for a failure of the target."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('fuzzproto/')[2]}:{frame.lineno}"
    return f"fuzzproto itself failed, not the target ({type(error).__name__} at {place}: {error}); please report this"
