"""Logging for the node and its workers. No patient's name or ID may get into it."""

import json
import logging
import traceback
import warnings
from datetime import UTC, datetime
from types import TracebackType
from typing import Literal

Format = Literal["text", "json"]

_FIELDS = ("event", "study")  # what a call may add through `extra`


class _Text(logging.Formatter):
    def formatException(
        self, ei: tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]
    ) -> str:
        """Where and what, without the message: libraries quote the header value that they stumbled on."""
        kind, error, trace = ei
        detail = f": {error.strerror}" if isinstance(error, OSError) else ""
        return "".join(traceback.format_tb(trace)) + f"{getattr(kind, '__name__', '')}{detail}"


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        entry |= {field: getattr(record, field) for field in _FIELDS if hasattr(record, field)}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up(level: int = logging.INFO, log_format: Format = "text") -> None:
    """Send this process's log to standard error, and silence the libraries that quote patient data."""
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("dicom_node", "worker"):
        logging.getLogger(ours).setLevel(level)
    # These quote headers and queries, in their logs and in their warnings.
    for name in ("pydicom", "pynetdicom", "highdicom", "python_multipart"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")
