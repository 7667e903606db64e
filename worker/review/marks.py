"""All that a reader can pass a verdict on, each by an id that no correction changes."""

from collections.abc import Mapping
from functools import lru_cache

from worker.cad.nodule import Nodule
from worker.review import codec
from worker.review.record import Record


def recorded_marks(record: Record) -> dict[str, Nodule]:
    """List the CAD's marks, and then those that it held back because a reader had rejected them."""
    findings = record.analysed
    held_back = findings.comparison.still_rejected if findings.comparison else ()
    return {str(each.number): each for each in findings.nodules} | {
        f"d{each.number}": each for each in held_back
    }


def added_marks(measured: Mapping[str, str]) -> dict[str, Nodule]:
    """Read the nodules that were measured at a reader's clicks, in the order of the clicks."""
    return {mark: _decoded(measured[mark]) for mark in sorted(measured, key=lambda mark: int(mark[1:]))}


def prior_marks(record: Record) -> dict[str, Nodule]:
    """List the prior's nodules as they were measured there."""
    nodules = record.prior_detail.examination.nodules if record.prior_detail else ()
    return {f"p{number}": each for number, each in enumerate(nodules, 1)}


def prior_id(record: Record, before: Nodule | None) -> str | None:
    """Find the id of a nodule of the prior. One that only a second look has found has none."""
    center_mm = before.measurements.center_mm if before else None
    return next(
        (k for k, each in prior_marks(record).items() if each.measurements.center_mm == center_mm), None
    )


@lru_cache(128)  # each keystroke asks again
def _decoded(text: str) -> Nodule:
    return codec.decode(Nodule, text)
