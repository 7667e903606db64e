"""What a header says of why the study was made."""

from pydicom import Dataset

from worker.intake.header import text_of

_MAX_ITEMS = 8  # of one sequence
_TEXTS = {
    "study description": ("StudyDescription",),
    "reason for the request": (
        *("ReasonForTheRequestedProcedure", "ReasonForStudy", "ReasonForVisit"),
        "ReasonForTheImagingServiceRequest",
    ),
    "requested procedure": ("RequestedProcedureDescription", "ScheduledProcedureStepDescription"),
    "procedure": ("PerformedProcedureStepDescription",),
    "diagnosis": ("AdmittingDiagnosesDescription",),
    "patient's history": ("AdditionalPatientHistory",),
    "protocol": ("ProtocolName",),
    "series description": ("SeriesDescription",),
}
_CODES = {
    "reason for the request": (
        *("ReasonForRequestedProcedureCodeSequence", "ReasonForPerformedProcedureCodeSequence"),
        "ReasonForVisitCodeSequence",
    ),
    "requested procedure": ("RequestedProcedureCodeSequence", "ScheduledProtocolCodeSequence"),
    "procedure": ("ProcedureCodeSequence",),
    "diagnosis": ("AdmittingDiagnosesCodeSequence",),
    "protocol": ("PerformedProtocolCodeSequence",),
}


def order_texts(header: Dataset) -> dict[str, str]:
    """Collect the descriptions, the protocol and the reasons for a request, each by its name for a reader."""
    sources = [header, *_items(header, "RequestAttributesSequence")]
    texts = {}
    for name, keywords in _TEXTS.items():
        plain = [text_of(source, keyword) for source in sources for keyword in keywords]
        codes = [
            item for source in sources for keyword in _CODES.get(name, ()) for item in _items(source, keyword)
        ]
        texts[name] = "; ".join(filter(None, [*plain, *(text_of(code, "CodeMeaning") for code in codes)]))
    return texts


def _items(dataset: Dataset, keyword: str) -> list[Dataset]:
    try:
        return [item for item in dataset.get(keyword) or () if isinstance(item, Dataset)][:_MAX_ITEMS]
    except Exception:  # pydicom parses on first use, and a malformed value counts as absent
        return []
