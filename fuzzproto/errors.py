"""The one error that users see, whose fault any other exception is, and the note that is no warning."""

import traceback

EXTENSION_FILES: set[str] = set()  # of the plugins and models that this process has loaded, with their packages


class Remark(str):
    """A note that only informs the user. Every other note is a warning, which a run's reports keep."""


class JobError(Exception):
    """The job cannot be done. The message names the cause and the remedy."""


class Interrupted(JobError):
    def __init__(self, message: str = "interrupted") -> None:
        super().__init__(message)


class NoAnswer(JobError):
    """The target has not taken part in the clean conversation. Another way to reach it may work."""


class MissingSecret(JobError):
    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.remedy = remedy


class ExtensionError(JobError):
    """A plugin or a model is at fault."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"the plugin or model failed, not the target: {file}, line {line}: {problem}")


def extension_error(error: BaseException) -> ExtensionError | None:
    """If the exception has passed through a plugin or a model, names the last line there."""
    if isinstance(error, ExtensionError):
        return error
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(tuple(EXTENSION_FILES)):
            return ExtensionError(frame.filename, frame.lineno, f"{type(error).__name__}: {error}")
    return None


def internal_error(error: Exception) -> str:
    """Our own exception must never pass for a failure of the target."""
    if blamed := extension_error(error):
        return str(blamed)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('fuzzproto/')[2]}:{frame.lineno}"
    return f"fuzzproto itself failed, not the target ({type(error).__name__} at {place}: {error}); please report this"
