"""JSON for dataclasses that hold arrays. Floats and arrays come back exactly."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import fields, is_dataclass
from datetime import date
from functools import cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def encode(value: object) -> str:
    """Write a dataclass as JSON."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def decode(kind: type[T], text: str | bytes) -> T:
    """Read and validate what `encode` wrote. Raises `ValueError`."""
    try:
        (value,) = _adapter(kind).validate_python([json.loads(text, object_hook=_array)])  # type: ignore[arg-type]
    except (zlib.error, TypeError) as error:
        raise ValueError("an array is damaged") from error
    return value


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter  # `analyze` is spared the import

    # A dataclass takes no configuration of its own here, but inherits that of a list.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True, hide_input_in_errors=True))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, np.ndarray):
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # masks are runs, and this is several times faster
        packed = packer.compress(value.tobytes()) + packer.flush()
        return {"dtype": value.dtype.str, "shape": value.shape, "deflated": b64encode(packed).decode()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} cannot be recorded")


def _array(entry: dict[str, Any]) -> Any:
    if entry.keys() != {"dtype", "shape", "deflated"}:
        return entry
    data = bytearray(zlib.decompress(b64decode(entry["deflated"])))
    return np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])
