"""What a site or a user can choose about the analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

METHODS = ("default", "riccardi", "armato", "magic5", "alilou", "firmino", "magic5-147", "matched-filter")


class Guideline(StrEnum):
    """The follow-up guidelines, by their names in the configuration."""

    FLEISCHNER = "fleischner"
    LUNG_RADS = "lung-rads"
    BTS = "bts"
    ONCOLOGY = "oncology"

    @property
    def label(self) -> str:
        """The name and edition by which readers know the guideline."""
        return {
            "fleischner": "Fleischner 2017",
            "lung-rads": "Lung-RADS v2022",
            "bts": "BTS 2015",
            "oncology": "Oncology",
        }[self]


AUTO_GUIDELINE = "auto"
"""Chooses the guideline for each study from the words of its order."""


@dataclass(frozen=True)
class Options:
    """The choices for one analysis.

    `auto` gives `default_guideline` where the order shows neither screening nor cancer; a site adds its own
    words for those to the built-in ones. `models` is a folder of a site's own weights; `threads` of 0 means
    every core.
    """

    method: str = "default"
    min_confidence: float | None = None  # None stands for the default operating point
    guideline: str = AUTO_GUIDELINE
    default_guideline: str = "fleischner"
    screening_words: Sequence[str] = ()
    cancer_words: Sequence[str] = ()
    models: Path | None = None
    threads: int = 0

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("method", self.method, METHODS),
            ("guideline", self.guideline, (AUTO_GUIDELINE, *Guideline)),
            ("default_guideline", self.default_guideline, tuple(Guideline)),
        ):
            if value not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
        if self.min_confidence is not None and not 0 < self.min_confidence < 1:
            raise ValueError(f"min_confidence must lie between 0 and 1, not {self.min_confidence}")
