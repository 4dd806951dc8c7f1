"""Report a child process that exited without sending a result."""

import signal

from core.errors import StudioError

TERMINATION_SIGNAL_NAMES = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU")
"""Sent by a user or a job scheduler, so they do not indicate a failed allocation."""


def create_exit_error(process_name: str, exit_code: int, advice: str = "") -> StudioError:
    """Return the error for `exit_code`, which is the negated signal number after a signal.

    When an allocation fails, Embree, OpenBLAS, OpenMP and torch's static initializers crash or
    call exit(), and Linux's OOM killer sends SIGKILL. So that is the likeliest cause.
    """
    signal_names = {-member.value: member.name for member in signal.Signals}
    reason = signal_names.get(exit_code, f"exit code {exit_code}")
    if reason in TERMINATION_SIGNAL_NAMES:
        message = f"The {process_name} was terminated by {reason}."
    else:
        message = f"The {process_name} stopped ({reason}); there is probably not enough memory."
    return StudioError(f"{message} {advice}".rstrip())
