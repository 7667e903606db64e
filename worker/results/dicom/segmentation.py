"""The outlines as a binary Segmentation on the grid of the source images; segment N is nodule N."""

from copy import deepcopy

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from worker import __version__
from worker.cad.nodule import Nodule
from worker.intake.header import is_lossy, is_uid, text_of
from worker.intake.scan import Scan
from worker.intake.stack import axes
from worker.protocol.identity import PRODUCT, ResultType, derived_uid, new_uid
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes, by_series, item, short_text, sop_item
from worker.results.dicom.measurement_groups import tracking
from worker.results.placement import image_of, images, sections
from worker.results.text import lesions


def segmentation(common: CommonAttributes, nodules: tuple[Nodule, ...], scan: Scan) -> Dataset:
    """Build the Segmentation of the nodules. Only frames that hold a nodule are written.

    Without nodules it has one empty frame, which a viewer shows in place of an earlier result's outlines.
    """
    drawn = [sections(scan, nodule) for nodule in nodules]
    used = [k for k, source in enumerate(scan.sources) if any(source in each for each in drawn)] or [0]
    labels = np.zeros((len(used), scan.stack.rows, scan.stack.columns), np.min_scalar_type(len(nodules)))
    planes = {scan.sources[k]: plane for k, plane in zip(used, labels, strict=True)}
    for nodule, masks in zip(nodules, drawn, strict=True):
        for image, mask in masks.items():
            planes[image][nodule.outline.box[1:]][mask] = nodule.number

    frame_of_reference = _frame_of_reference(scan)
    lossy = any(is_lossy(source.dataset) for source in scan.sources)
    templates = [_template_header(scan, k, frame_of_reference, lossy) for k in used]
    made = hd.seg.Segmentation(
        templates,
        labels,
        hd.seg.SegmentationTypeValues.BINARY,
        [_segment(scan, nodule) for nodule in nodules] or [_empty_segment()],
        series_instance_uid=new_uid(),
        series_number=1,
        sop_instance_uid=new_uid(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        omit_empty_frames=bool(nodules),
        content_label="NODULES",
        content_description=short_text(common.headline),
    )
    result = Dataset(dict(made.items()))
    common.apply_to(result, ResultType.SEG)
    result.ContentCreatorName = ""

    sources = {each.SOPInstanceUID: source for each, source in zip(templates, planes, strict=True)}
    for frame in result.PerFrameFunctionalGroupsSequence:
        derived = frame.DerivationImageSequence[0].SourceImageSequence[0]
        if source := sources.get(derived.ReferencedSOPInstanceUID):  # frames on one image share the item
            derived.update(sop_item(*image_of(source)))
    del result.SourceImageSequence
    result.ReferencedSeriesSequence = by_series(images(scan), "ReferencedInstanceSequence")
    return result


def cielab(rgb: tuple[int, int, int]) -> list[int]:
    """Convert a colour to the form in which DICOM stores colours."""
    return list(hd.color.CIELabColor.from_rgb(*rgb).value)


def _segment(scan: Scan, nodule: Nodule) -> hd.seg.SegmentDescription:
    identifier, uid = tracking(scan, nodule)
    said, kinds = nodule.confirmation, hd.seg.SegmentAlgorithmTypeValues
    segment = hd.seg.SegmentDescription(
        nodule.number,
        lesions.name(nodule),
        codes.ABNORMAL_STRUCTURE,
        codes.MASS if nodule.is_mass else codes.NODULE,
        kinds.SEMIAUTOMATIC if said and (said.is_added or said.corrected) else kinds.AUTOMATIC,
        hd.AlgorithmIdentificationSequence(PRODUCT, codes.ARTIFICIAL_INTELLIGENCE, __version__),
        tracking_uid=uid,
        tracking_id=identifier,
    )
    region = deepcopy(codes.anatomic_region(nodule.location.lobes))
    region.AnatomicRegionModifierSequence = [codes.SIDES[nodule.location.side]]
    segment.AnatomicRegionSequence = [region]
    segment.SegmentDescription = lesions.label(nodule)
    segment.RecommendedDisplayCIELabValue = cielab(lesions.colour(nodule.number))
    return segment


def _empty_segment() -> hd.seg.SegmentDescription:
    kind = hd.seg.SegmentAlgorithmTypeValues.MANUAL
    return hd.seg.SegmentDescription(1, "No nodule outlined", codes.ABNORMAL_STRUCTURE, codes.NODULE, kind)


def _frame_of_reference(scan: Scan) -> str:
    """Give the images' frame of reference if they agree on a valid one, or else one of our own."""
    stated = {text_of(source.dataset, "FrameOfReferenceUID") for source in scan.sources} - {""}
    if len(stated) == 1 and is_uid(uid := stated.pop()):
        return uid
    return derived_uid(scan.stack.series_uid)


def _template_header(scan: Scan, k: int, frame_of_reference: str, lossy: bool) -> Dataset:
    """Make a flawless single-frame header with the geometry of source `k`.

    highdicom raises on many headers that scanners write, and takes either one multi-frame image whole or
    single frames only. So it never sees the real ones; patient and references are put in afterwards.
    """
    stack = scan.stack
    step_mm = abs(scan.volume.affine[:3, 0] @ axes(stack.orientation)[2])
    unknown = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")
    return item(
        **dict.fromkeys((*unknown, "StudyDate", "StudyTime")),
        SOPClassUID=CTImageStorage,
        SOPInstanceUID=new_uid(),
        StudyInstanceUID=derived_uid("stand-in"),
        SeriesInstanceUID=derived_uid("stand-in"),
        FrameOfReferenceUID=frame_of_reference,
        Modality="CT",
        Rows=stack.rows,
        Columns=stack.columns,
        ImagePositionPatient=_decimals(*stack.slices[k].position_mm),
        ImageOrientationPatient=_decimals(*stack.orientation),
        PixelSpacing=_decimals(*stack.pixel_spacing_mm),
        SliceThickness=_decimals(stack.thickness_mm),
        SpacingBetweenSlices=_decimals(round(step_mm, 6)),
        LossyImageCompression="01" if lossy else "00",
    )


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]
