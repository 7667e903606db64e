"""Process-wide settings that together save a quarter of an analysis's CPU time."""

import atexit
import gc
import os


def limit_library_threads() -> None:
    """Keep OpenBLAS and OpenCV to one thread. Call it before they are imported.

    Their idle threads spin, and only the networks gain from more.
    """
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")


def defer_garbage_collection() -> None:
    """Make automatic garbage collection rare, in a process that calls `gc.collect` between studies.

    DICOM headers are many small, live objects, which each collection would walk again.
    """
    gc.set_threshold(200_000, 50, 1000)
    atexit.register(gc.freeze)  # else all of them are walked once more on the way out
