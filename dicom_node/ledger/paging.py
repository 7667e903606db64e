"""Lists that are read a page at a time."""

from collections.abc import Sequence
from typing import Any

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.records import R, from_row


def newest_first(
    db: Transaction, record_type: type[R], select: str, conditions: Sequence[tuple[str, Any]], limit: int
) -> tuple[list[R], int | None]:
    """Return one page of records, and the number below which the next page starts, if there is one.

    Each condition is SQL with one placeholder, and its value. A condition without a value is left out.
    """
    given = [(sql, value) for sql, value in conditions if value not in (None, "")]
    where = " AND ".join(["1", *(sql for sql, _ in given)])
    values = [value for _, value in given]
    rows = db.all(f"{select} WHERE {where} ORDER BY id DESC LIMIT ?", *values, limit + 1)
    next_before = rows[limit - 1]["id"] if rows[limit:] else None
    return [from_row(record_type, row) for row in rows[:limit]], next_before
