"""All process management. There are two kinds of child process:

- `worker_process` serves many calls. `pool` distributes items over several such workers.
- `child_process` runs one function. `subprocess_task` and `supervisor` build on it.

Both start a `parent_watchdog`, and report an unexpected exit through `exit_errors`.
"""
