"""Keeps one part of a result that cannot be built from taking the finished analysis with it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import ParamSpec, TypeVar

from worker.results.findings import Findings

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


class Omissions:
    """The parts of one result that failed, so that the rest can tell the reader."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []
        self._notes: list[str] = []

    def attempt(self, part: str, build: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Return what `build` makes. If it raises, log that, remember `part` and return None."""
        try:
            return build(*args, **kwargs)
        except Exception as error:
            log.exception("%s could not be built", part)
            self.errors.append(error)
            self._notes.append(f"{part} could not be built. The findings are not affected.")
            return None

    def noted(self, findings: Findings) -> Findings:
        """Return the findings with a caution for each part that has failed so far."""
        return replace(findings, notes=(*findings.notes, *self._notes))
