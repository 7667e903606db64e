"""The time from a study's last image until its result had reached every destination."""

import math
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from dicom_node.admin.record import Record
from dicom_node.store.ledger import Transaction

HOUR_SECONDS = 3600
MAX_STUDIES = 10_000  # the newest; it bounds the time of a query


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


_STEPS = {Period.DAY: (24, HOUR_SECONDS), Period.WEEK: (28, 6 * HOUR_SECONDS), Period.MONTH: (30, 86400)}


class Spread(Record):
    since: datetime
    studies: int
    median_seconds: float | None
    p95_seconds: float | None


class Turnaround(Spread):
    period: Period
    steps: list[Spread]


def turnaround(db: Transaction, period: Period) -> Turnaround:
    count, step_seconds = _STEPS[period]
    start = (db.now // step_seconds - count + 1) * step_seconds
    rows = db.all(
        """SELECT delivered_at, delivery_seconds FROM studies WHERE delivered_at BETWEEN ? AND ?
           ORDER BY delivered_at DESC LIMIT ?""",
        *(start, db.now, MAX_STUDIES),
    )
    steps: list[list[float]] = [[] for _ in range(count)]
    for at, seconds in rows:
        steps[int((at - start) // step_seconds)].append(seconds)
    return Turnaround(
        period=period,
        steps=[Spread(**_spread(start + n * step_seconds, step)) for n, step in enumerate(steps)],
        **_spread(start, [seconds for step in steps for seconds in step]),
    )


def _spread(since: float, seconds: Sequence[float]) -> dict[str, Any]:
    """Percentiles by nearest rank, so each is a time that some study really took."""
    ordered = sorted(seconds)
    median, p95 = (ordered[math.ceil(q * len(ordered)) - 1] if ordered else None for q in (0.5, 0.95))
    return {"since": since, "studies": len(ordered), "median_seconds": median, "p95_seconds": p95}
