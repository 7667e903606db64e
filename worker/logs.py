"""Logging for the node and its workers. No patient's name or ID may get into it."""

import logging
import traceback
import warnings
from types import TracebackType


class _Formatter(logging.Formatter):
    def formatException(
        self, ei: tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]
    ) -> str:
        """Where and what, without the message: libraries quote the header value that they stumbled on."""
        kind, error, trace = ei
        detail = f": {error.strerror}" if isinstance(error, OSError) else ""
        return "".join(traceback.format_tb(trace)) + f"{getattr(kind, '__name__', '')}{detail}"


def set_up(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("dicom_node", "worker"):
        logging.getLogger(ours).setLevel(level)
    # These quote headers and queries, in their logs and in their warnings.
    for name in ("pydicom", "pynetdicom", "highdicom", "python_multipart"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")
