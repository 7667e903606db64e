"""The DICOM JSON model (PS3.18 annex F), for answers that are made from the ledger."""

from typing import Any

from fastapi.responses import JSONResponse
from pydicom.datadict import dictionary_VR, tag_for_keyword


class DicomJsonResponse(JSONResponse):
    """A response whose body is DICOM JSON."""

    media_type = "application/dicom+json"


def attributes(**values: Any) -> dict[str, Any]:
    """Build a DICOM JSON data set from values by keyword. A list gives several values or items."""
    made = {}
    for keyword, value in values.items():
        tag = tag_for_keyword(keyword)
        assert tag
        element: dict[str, Any] = {"vr": dictionary_VR(tag)}
        if element["vr"] == "PN" and value:
            groups = zip(("Alphabetic", "Ideographic", "Phonetic"), value.split("="), strict=False)
            value = {group: name for group, name in groups if name}
        if value not in (None, "", []):
            element["Value"] = value if isinstance(value, list) else [value]
        made[f"{tag:08X}"] = element
    return dict(sorted(made.items()))
