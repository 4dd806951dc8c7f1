"""The worker process for native parsers, which can crash on a damaged file."""

from core.parallel.worker_process import WorkerProcess

READER_PROCESS = WorkerProcess(quiet=True)
