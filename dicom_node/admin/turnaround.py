"""The time from a study's last image until its result had reached every destination."""

import math
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from itertools import chain
from typing import Any

from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.ledger import study_lists
from dicom_node.ledger.database import Transaction

HOUR_SECONDS = 3600
MAX_STUDIES = 30_000  # the newest; it bounds the time of a query


class Period(StrEnum):
    """How far back the figures go."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"


_STEPS = {Period.DAY: (24, HOUR_SECONDS), Period.WEEK: (28, 6 * HOUR_SECONDS), Period.MONTH: (30, 86400)}


class Spread(Record):
    """The turnaround of the studies that were delivered in one span of time."""

    since: datetime
    studies: int
    median_seconds: float | None
    p95_seconds: float | None


class Turnaround(Spread):
    """The turnaround over a whole period, and in each of its steps."""

    period: Period
    truncated: bool = Field(description="The period holds more studies than are counted.")
    steps: list[Spread]


def turnaround(db: Transaction, period: Period) -> Turnaround:
    """Work out the median and the 95th percentile for a period, and for each of its steps."""
    count, step_seconds = _STEPS[period]
    start = (db.now // step_seconds - count + 1) * step_seconds
    steps: list[list[int]] = []
    for n in reversed(range(count)):
        since, room = start + n * step_seconds, MAX_STUDIES - sum(map(len, steps))
        steps.insert(0, sorted(study_lists.turnarounds_ms(db, since, since + step_seconds, room)))
    return Turnaround(
        period=period,
        truncated=sum(map(len, steps)) == MAX_STUDIES,
        steps=[Spread(**_spread(start + n * step_seconds, step)) for n, step in enumerate(steps)],
        **_spread(start, sorted(chain.from_iterable(steps))),
    )


def _spread(since: float, ordered_ms: Sequence[int]) -> dict[str, Any]:
    """Work out percentiles by nearest rank, so that each is a time that some study really took."""
    count = len(ordered_ms)
    median, p95 = (ordered_ms[math.ceil(q * count) - 1] / 1000 if count else None for q in (0.5, 0.95))
    return {"since": since, "studies": count, "median_seconds": median, "p95_seconds": p95}
