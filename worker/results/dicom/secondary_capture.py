"""The summary's pages as Secondary Capture images and as an Encapsulated PDF."""

import io
from collections.abc import Sequence

from PIL import Image
from pydicom import Dataset

from worker.protocol.identity import PRODUCT, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes

_PDF_DOTS_PER_INCH = 155  # as wide as A4


def secondary_captures(common: CommonAttributes, pages: Sequence[Image.Image]) -> list[Dataset]:
    """Build an image for each page, numbered so that the series opens at the first of these."""
    numbers = common.front_numbers(len(pages))
    return [_capture(common, page, number) for page, number in zip(pages, numbers, strict=True)]


def encapsulated_pdf(common: CommonAttributes, pages: Sequence[Image.Image]) -> Dataset:
    """Build one PDF of all the pages."""
    title = f"{PRODUCT}: {common.headline}"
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
    document = common.new_instance(ResultType.PDF, *common.front_numbers(1))
    document.ConversionType = "WSD"
    document.AcquisitionDateTime = ""
    document.BurnedInAnnotation = "YES"
    document.DocumentTitle = title
    document.ConceptNameCodeSequence = [codes.IMAGING_REPORT]
    document.VerificationFlag = "VERIFIED" if common.is_verified else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocumentLength = file.tell()
    document.EncapsulatedDocument = file.getvalue() + bytes(file.tell() % 2)
    return document


def _capture(common: CommonAttributes, page: Image.Image, number: int) -> Dataset:
    capture = common.new_instance(ResultType.SC, number)
    capture.ConversionType = "WSD"
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.BodyPartExamined = "CHEST"
    capture.PatientOrientation = ""
    capture.BurnedInAnnotation = "YES"
    capture.ImageComments = common.headline
    capture.Columns, capture.Rows = page.size
    capture.PhotometricInterpretation = "RGB"
    capture.SamplesPerPixel, capture.PlanarConfiguration = 3, 0
    capture.BitsAllocated, capture.BitsStored, capture.HighBit, capture.PixelRepresentation = 8, 8, 7, 0
    capture.add_new("PixelData", "OB", page.tobytes())
    return capture
