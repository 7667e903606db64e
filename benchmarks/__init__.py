"""Measurements, each run as `python -m benchmarks.NAME`, with the thread settings of the real commands."""

from worker import thrift

thrift.one_thread_for_small_work()
