"""The time from a study's last image until its result had reached every destination."""

import json
import math
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from itertools import chain
from typing import Any

from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.ledger.database import Transaction

HOUR_SECONDS = 3600
MAX_STUDIES = 30_000  # the newest; it bounds the time of a query

# As one value: fetching each row by itself would wait each time for the threads that receive.
_MILLISECONDS = """SELECT json_group_array(CAST(1000 * delivery_seconds AS INTEGER)) FROM (
    SELECT delivery_seconds FROM studies WHERE delivered_at >= ? AND delivered_at < ?
    ORDER BY delivered_at DESC LIMIT ?)"""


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
    truncated: bool = Field(description="The period holds more studies than are counted.")
    steps: list[Spread]


def turnaround(db: Transaction, period: Period) -> Turnaround:
    count, step_seconds = _STEPS[period]
    start = (db.now // step_seconds - count + 1) * step_seconds
    steps: list[list[int]] = []
    for n in reversed(range(count)):
        since, room = start + n * step_seconds, MAX_STUDIES - sum(map(len, steps))
        steps.insert(0, sorted(json.loads(db.value(_MILLISECONDS, since, since + step_seconds, room))))
    return Turnaround(
        period=period,
        truncated=sum(map(len, steps)) == MAX_STUDIES,
        steps=[Spread(**_spread(start + n * step_seconds, step)) for n, step in enumerate(steps)],
        **_spread(start, sorted(chain.from_iterable(steps))),
    )


def _spread(since: float, ordered_ms: Sequence[int]) -> dict[str, Any]:
    """Percentiles by nearest rank, so each is a time that some study really took."""
    count = len(ordered_ms)
    median, p95 = (ordered_ms[math.ceil(q * count) - 1] / 1000 if count else None for q in (0.5, 0.95))
    return {"since": since, "studies": count, "median_seconds": median, "p95_seconds": p95}
