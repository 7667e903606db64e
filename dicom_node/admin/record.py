"""The base of everything that the API returns and the console shows."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen value that the API returns.

    A field of type `datetime` takes the ledger's seconds, and is written as ISO 8601 in UTC.
    """

    model_config = ConfigDict(frozen=True)

    @classmethod
    def of(cls, record: object, **more: Any) -> Self:
        """Copy a ledger's record, and add `more`. What is not a field here stays behind."""
        return cls.model_validate(vars(record) | more)

    @classmethod
    def each(cls, records: Iterable[object]) -> list[Self]:
        """Copy each of the ledger's records."""
        return [cls.of(record) for record in records]
