"""Process-wide settings that together save a quarter of an analysis's CPU time."""

import atexit
import gc
import os


def one_thread_for_small_work() -> None:
    """Before NumPy and OpenCV are imported. Their idle threads spin; only the networks gain from more."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")


def collect_rarely() -> None:
    """For a process that calls `gc.collect` between studies. DICOM headers are many small, live objects."""
    gc.set_threshold(200_000, 50, 1000)
    atexit.register(gc.freeze)  # else all of them are walked once more on the way out
