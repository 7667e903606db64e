"""The summary's pages as Secondary Capture images and as an Encapsulated PDF."""

import io
from collections.abc import Callable, Collection, Sequence

from PIL import Image
from pydicom import Dataset

from worker.protocol.identity import PRODUCT, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes

_PDF_DOTS_PER_INCH = 155  # as wide as A4


def summary_objects(
    envelope: CommonAttributes, kinds: Collection[ResultType], draw: Callable[[], Sequence[Image.Image]]
) -> list[Dataset]:
    """The pages are drawn once, and only if they are wanted."""
    pages = draw() if ResultType.SC in kinds or ResultType.PDF in kinds else []
    objects = (
        [_capture(envelope, page, n) for n, page in enumerate(pages, 1)] if ResultType.SC in kinds else []
    )
    return [*objects, _pdf(envelope, pages)] if ResultType.PDF in kinds else objects


def _pdf(envelope: CommonAttributes, pages: Sequence[Image.Image]) -> Dataset:
    title = f"{PRODUCT}: {envelope.headline}"
    file = io.BytesIO()
    pages[0].save(
        file,
        "PDF",
        append_images=pages[1:],
        resolution=_PDF_DOTS_PER_INCH,
        title=title,
        quality=92,
        subsampling=0,
    )
    document = envelope.new(ResultType.PDF)
    document.ConversionType = "WSD"
    document.AcquisitionDateTime = ""
    document.BurnedInAnnotation = "YES"
    document.DocumentTitle = title
    document.ConceptNameCodeSequence = [codes.IMAGING_REPORT]
    document.VerificationFlag = "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocumentLength = file.tell()
    document.EncapsulatedDocument = file.getvalue() + bytes(file.tell() % 2)
    return document


def _capture(envelope: CommonAttributes, page: Image.Image, number: int) -> Dataset:
    capture = envelope.new(ResultType.SC, number)
    capture.ConversionType = "WSD"
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.BodyPartExamined = "CHEST"
    capture.PatientOrientation = ""
    capture.BurnedInAnnotation = "YES"
    capture.ImageComments = envelope.headline
    capture.Columns, capture.Rows = page.size
    capture.PhotometricInterpretation = "RGB"
    capture.SamplesPerPixel, capture.PlanarConfiguration = 3, 0
    capture.BitsAllocated, capture.BitsStored, capture.HighBit, capture.PixelRepresentation = 8, 8, 7, 0
    capture.add_new("PixelData", "OB", page.tobytes())
    return capture
