"""The DICOM JSON model (PS3.18 annex F)."""

from typing import Any

from fastapi.responses import JSONResponse
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword

from worker.protocol.dicom_file import UNCOUNTED_TAGS

BULK_BYTES = 1024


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


def from_dataset(dataset: Dataset) -> dict[str, Any]:
    """Convert a dataset, leaving out bulk data and any element that pydicom cannot read."""
    converted = {}
    for tag in sorted(set(map(int, dataset.keys())) - UNCOUNTED_TAGS):
        try:
            element = dataset[tag]
            if element.VR == "SQ":
                converted[f"{tag:08X}"] = {
                    "vr": "SQ",
                    "Value": [from_dataset(item) for item in element.value],
                }
            elif not isinstance(element.value, bytes) or len(element.value) <= BULK_BYTES:
                converted[f"{tag:08X}"] = element.to_json_dict(None, BULK_BYTES)
        except MemoryError:
            raise
        except Exception:  # pydicom parses a value on first use, and raises many kinds of error
            continue
    return converted
