"""Errors that a user can act on, and their conversion to one-line messages."""

import errno
import traceback

OUT_OF_MEMORY_MESSAGES = (
    "allocate memory",  # torch on Linux and macOS
    "not enough memory",  # torch on Windows
    "out of memory",  # torch on CUDA and MPS
    "bad_alloc",
    "insufficient memory",  # OpenCV
    "malloc fail",  # SuperLU
    "can't start new thread",  # its stack cannot be allocated
    "failed to map segment",  # the dynamic loader
    "cannot map zero-fill pages",
)
"""Substrings, in lower case, of what libraries raise in place of MemoryError."""


class StudioError(Exception):
    """Its message is shown to the user verbatim, without a traceback."""


class BadFileError(StudioError):
    """A file is missing, corrupt, or not in the expected format."""


class NoFaceError(StudioError):
    """A scan contains no face that could be registered."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a failed allocation raised `error` or any exception that caused it."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError | ImportError | OSError) or type(error).__module__ == "cv2":
        message = str(error).lower()
        if any(substring in message for substring in OUT_OF_MEMORY_MESSAGES):
            return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def get_user_message(error: BaseException) -> str | None:
    """Return the message for an error that the user can act on, or None if `error` is a bug."""
    if isinstance(error, StudioError):
        return str(error)
    if is_out_of_memory(error):
        return "There is not enough memory for this."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    if isinstance(error, ImportError) and "cannot open shared object" in str(error):
        library = str(error).partition(":")[0]
        return (
            f"The system library {library} is missing; install it, or start with ./run, which does."
        )
    return None


def format_error(error: BaseException) -> str:
    """Return a message for any `error`. For a bug, also print the traceback to stderr."""
    if (message := get_user_message(error)) is None:
        traceback.print_exception(error)
        return f"Face Studio hit an internal error ({type(error).__name__}: {error})."
    return message
