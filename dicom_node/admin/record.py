"""The base of everything that the API returns and the console shows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from dicom_node.ledger.database import Row


class Record(BaseModel):
    """A field of type `datetime` takes the ledger's seconds, and is written as ISO 8601 in UTC."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def of(cls, record: object, **more: Any) -> Self:
        """Copy a ledger's record, and add `more`. What is not a field here stays behind."""
        return cls.model_validate((dict(record) if isinstance(record, Row) else vars(record)) | more)

    @classmethod
    def each(cls, records: Iterable[object]) -> list[Self]:
        """Copy each of the ledger's records."""
        return [cls.of(record) for record in records]


def newest_first(
    fetch: Callable[..., list[Row]], select: str, conditions: Sequence[tuple[str, Any]], limit: int
) -> tuple[list[Row], int | None]:
    """One page of rows, and the `before` of the next. A condition without a value is left out."""
    given = [(sql, value) for sql, value in conditions if value not in (None, "")]
    where = " AND ".join(["1", *(sql for sql, _ in given)])
    rows = fetch(
        f"{select} WHERE {where} ORDER BY id DESC LIMIT ?", *(value for _, value in given), limit + 1
    )
    return rows[:limit], rows[limit - 1]["id"] if rows[limit:] else None
