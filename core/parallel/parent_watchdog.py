"""Keep a child process from outliving its parent."""

import os
import signal
import threading
from collections.abc import Callable


def start_parent_watchdog(wait_for_parent_exit: Callable[[], object]) -> None:
    """Exit this process when `wait_for_parent_exit`, which runs in a thread, returns or raises.

    SIGINT is ignored from here on, because the parent handles Ctrl+C.
    """

    def exit_with_parent() -> None:
        try:
            wait_for_parent_exit()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
