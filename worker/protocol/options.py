"""What a site or a user can choose about the analysis."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

METHODS = ("default", "riccardi", "armato", "magic5", "alilou", "firmino", "magic5-147", "matched-filter")


class Guideline(StrEnum):
    """The follow-up guidelines, by their names in the configuration."""

    FLEISCHNER = "fleischner"
    LUNG_RADS = "lung-rads"
    BTS = "bts"

    @property
    def label(self) -> str:
        return {"fleischner": "Fleischner 2017", "lung-rads": "Lung-RADS v2022", "bts": "BTS 2015"}[self]


@dataclass(frozen=True)
class Options:
    """The choices for one analysis.

    `models` is a folder of a site's own weights; `threads` of 0 means every core.
    """

    method: str = "default"
    min_confidence: float = 0.04  # gives about one false positive per scan on the validation split
    guideline: str = "fleischner"
    models: Path | None = None
    threads: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if self.guideline not in tuple(Guideline):
            raise ValueError(f"guideline must be one of {', '.join(Guideline)}, not {self.guideline!r}")
        if not 0 < self.min_confidence < 1:
            raise ValueError(f"min_confidence must lie between 0 and 1, not {self.min_confidence}")
