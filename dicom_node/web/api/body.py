"""What every request body has in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from dicom_node.admin.record import Record

MAX_NAME_LENGTH = 64


def _plain(name: str) -> str:
    """Refuse a colon or bracket, so that in the audit trail no user can pass for a token or a command."""
    if not name[:1].isalnum() or not all(c.isalnum() or c in "._@'- " for c in name):
        raise ValueError("expected a letter or digit, then those or any of . _ @ ' - and spaces")
    return name


Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_LENGTH)]
Name = Annotated[Text, AfterValidator(_plain)]
Secret = Annotated[str, StringConstraints(max_length=1024)]


class Body(BaseModel):
    """The base of every request body: an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Trial(Record):
    """The outcome of testing a connection to another system."""

    ok: bool
    detail: str
