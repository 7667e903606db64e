"""A clean chest CT written again with the faults of scanners, archives and anonymisers."""

from tests.worker.intake import image_cases, series_cases
from tests.worker.intake.cases import CASES

__all__ = ["CASES", "image_cases", "series_cases"]  # importing those two fills `CASES`
