"""Turns SQLite's rows into frozen dataclasses."""

import sqlite3
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

R = TypeVar("R")


def from_row(record_type: type[R], row: sqlite3.Row) -> R:
    """Build a record from the columns that its fields name. Other columns are left out."""
    values = {}
    for name, convert in _converters(record_type).items():  # type: ignore[arg-type]
        value = row[name]
        values[name] = convert(value) if convert and value is not None else value
    return record_type(**values)


@cache
def _converters(record_type: type) -> dict[str, Callable[[Any], Any] | None]:
    """SQLite has neither booleans nor enumerations, so fields of these types are converted."""
    converters: dict[str, Callable[[Any], Any] | None] = {}
    for name, annotation in get_type_hints(record_type).items():
        types = [each for each in get_args(annotation) or (annotation,) if isinstance(each, type)]
        converters[name] = next((each for each in types if issubclass(each, bool | Enum)), None)
    return converters
