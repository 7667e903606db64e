"""Measurements, each run as `python -m benchmarks.NAME`, with the thread settings of the real commands."""

from worker.runtime import process_tuning

process_tuning.limit_library_threads()
