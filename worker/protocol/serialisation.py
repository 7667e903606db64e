"""JSON for the intake types that the node keeps in its ledger and hands to workers."""

from functools import cache
from typing import Any, Self, cast


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter  # only the services store anything; `analyze` is spared the import

    return TypeAdapter(kind)


class JsonRecord:
    """A base for dataclasses that are stored or sent as JSON.

    Field names are the stored format: never rename one, and give a new one a default, so that older records
    still open.
    """

    def to_json(self) -> str:
        """Encode this record as JSON."""
        return _adapter(cast(type, type(self))).dump_json(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Decode and validate a record."""
        return _adapter(cast(type, cls)).validate_json(text)
