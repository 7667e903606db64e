"""Process-wide settings that together save a quarter of an analysis's CPU time."""

import atexit
import gc
import os


def limit_library_threads() -> None:
    """Before NumPy and OpenCV are imported. Their idle threads spin; only the networks gain from more."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")


def defer_garbage_collection() -> None:
    """For a process that calls `gc.collect` between studies. DICOM headers are many small, live objects."""
    gc.set_threshold(200_000, 50, 1000)
    atexit.register(gc.freeze)  # else all of them are walked once more on the way out
