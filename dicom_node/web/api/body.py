"""What every request body has in common."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from dicom_node.admin import names
from dicom_node.admin.record import Record

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=names.MAX_NAME_LENGTH)]
Name = Annotated[Text, AfterValidator(names.checked)]
OptionalName = Annotated[Text, AfterValidator(lambda name: name and names.checked(name))]
Secret = Annotated[str, StringConstraints(max_length=1024)]


class Body(BaseModel):
    """The base of every request body: an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Trial(Record):
    """The outcome of testing a connection to another system."""

    ok: bool
    detail: str
