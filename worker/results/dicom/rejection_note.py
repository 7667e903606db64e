"""Rejection notes (IHE IOCM), which ask an archive to hide a result that it already holds."""

from pydicom import Dataset

from worker.protocol.identity import REJECTIONS, Predecessor, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes
from worker.results.dicom.key_objects import fill_selection
from worker.results.subject import local_time, subject_of


def rejection_note(source: Dataset, result: Predecessor, withdrawn: bool = False) -> Dataset:
    """Build the note that rejects exactly `result.objects`, as withdrawn or else as superseded.

    `source` is any header of the study.
    """
    headline = "Withdrawn by an administrator" if withdrawn else "Replaced by a later result"
    common = CommonAttributes(source, subject_of(source), headline, local_time(source), result)
    note = common.new_instance(ResultType.KO, series=REJECTIONS)
    title = codes.REJECTED_FOR_SAFETY if withdrawn else codes.REJECTED_FOR_QUALITY
    fill_selection(
        note, common, title, f"{headline}: {result.headline}", [(each, None) for each in result.objects]
    )
    return note
