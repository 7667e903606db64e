"""Rejection notes (IHE IOCM), which ask an archive to hide a result that it already holds."""

from pydicom import Dataset

from worker.protocol.identity import REJECTIONS, Predecessor, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.key_objects import select
from worker.results.subject import subject_of


def rejection_note(source: Dataset, result: Predecessor, withdrawn: bool = False) -> Dataset:
    """`source` is any header of the study. A result that was not withdrawn has been superseded."""
    headline = "Withdrawn by an administrator" if withdrawn else "Replaced by a later result"
    envelope = CommonAttributes(subject_of(source), headline, result)
    note = envelope.new(ResultType.KO, series=REJECTIONS)
    title = codes.REJECTED_FOR_SAFETY if withdrawn else codes.REJECTED_FOR_QUALITY
    select(note, envelope, title, f"{headline}: {result.headline}", [(each, None) for each in result.objects])
    return note
