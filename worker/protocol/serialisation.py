"""JSON for the intake types that the node keeps in its ledger and hands to workers."""

from functools import cache
from typing import Any, Self, cast


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter  # only the services store anything; `analyze` is spared the import

    return TypeAdapter(kind)


class JsonRecord:
    """For dataclasses. A field that is added later needs a default, so that older records still open."""

    def to_json(self) -> str:
        return _adapter(cast(type, type(self))).dump_json(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return _adapter(cast(type, cls)).validate_json(text)
