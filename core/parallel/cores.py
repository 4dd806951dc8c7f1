"""How many processes or threads to use."""

import os


def count_available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count_compute_threads() -> int:
    """Return the number of cores, or 1 if OMP_NUM_THREADS is 1, as it is in a pool's workers."""
    return 1 if os.getenv("OMP_NUM_THREADS") == "1" else count_available_cores()
