"""The outlines as a binary Segmentation on the grid of the source images; segment N is nodule N.

It is a plain dataset: highdicom's class refuses many headers that scanners write, and loads tables of the
standard that cost a worker half a second and 70 MB.
"""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import highdicom as hd
import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from worker import __version__
from worker.cad.measurement.overlap import shared_voxels
from worker.cad.nodule import Nodule, Outline
from worker.intake.header import is_lossy, is_uid, text_of
from worker.intake.scan import Scan
from worker.intake.stack import axes
from worker.protocol.identity import PRODUCT, ResultType, derived_uid, new_uid
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes, by_series, item, short_text, sop_item
from worker.results.dicom.measurement_groups import tracking
from worker.results.placement import image_of, images, sections
from worker.results.text import lesions


class _Frame(NamedTuple):
    """One segment on one of the scan's source images: its pixels within a box."""

    segment: int
    image: int
    box: tuple[slice, ...]
    mask: ArrayLike


def segmentation(common: CommonAttributes, nodules: tuple[Nodule, ...], scan: Scan) -> Dataset:
    """Build the Segmentation of the nodules. Only frames that hold a nodule are written.

    Without nodules it has one empty frame, which a viewer shows in place of an earlier result's outlines.
    """
    stack, frames = scan.stack, _frames(nodules, scan)
    pixels = np.zeros((len(frames), stack.rows, stack.columns), bool)
    for plane, frame in zip(pixels, frames, strict=True):
        plane[frame.box] = frame.mask
    packed = np.packbits(pixels, bitorder="little").tobytes()

    result = common.new_instance(ResultType.SEG)
    result.ImageType, result.SegmentationType, result.SegmentsOverlap = ["DERIVED", "PRIMARY"], "BINARY", "NO"
    result.ContentLabel, result.ContentDescription = "NODULES", short_text(common.headline)
    result.ContentCreatorName = ""
    result.FrameOfReferenceUID, result.PositionReferenceIndicator = _frame_of_reference(scan), ""
    result.ReferencedSeriesSequence = by_series(images(scan), "ReferencedInstanceSequence")
    result.SegmentSequence = [_segment(scan, nodule) for nodule in nodules] or [_empty_segment()]
    result.update(_dimensions())
    result.SharedFunctionalGroupsSequence = [_shared_groups(scan)]
    result.PerFrameFunctionalGroupsSequence = _per_frame_groups(frames, scan)
    result.LossyImageCompression = "01" if any(is_lossy(each.dataset) for each in scan.sources) else "00"
    result.NumberOfFrames, result.Rows, result.Columns = pixels.shape
    result.SamplesPerPixel, result.PhotometricInterpretation = 1, "MONOCHROME2"
    result.BitsAllocated, result.BitsStored, result.HighBit, result.PixelRepresentation = 1, 1, 0, 0
    result.PresentationLUTShape = "IDENTITY"
    result.add_new("PixelData", "OB", packed + bytes(len(packed) % 2))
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


def _frames(nodules: tuple[Nodule, ...], scan: Scan) -> list[_Frame]:
    """List each nodule's sections, from the last image to the first. No two segments share a pixel."""
    indices, frames = {source: k for k, source in enumerate(scan.sources)}, []
    for count, nodule in enumerate(nodules):
        own = nodule.outline.mask
        for other in nodules[:count]:
            own = own & ~shared_voxels(nodule.outline, other.outline)
        masks = sections(scan, replace(nodule, outline=Outline(nodule.outline.corner, own)))
        for source in sorted(masks, key=indices.__getitem__, reverse=True):
            frames.append(_Frame(nodule.number, indices[source], nodule.outline.box[1:], masks[source]))
    return frames or [_Frame(1, 0, (), False)]


def _dimensions() -> Dataset:
    """Say that the frames are indexed by segment, and then by position."""
    uid = new_uid()
    indices = [
        item(
            DimensionOrganizationUID=uid, DimensionIndexPointer=Tag(index), FunctionalGroupPointer=Tag(group)
        )
        for index, group in (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
    ]
    return item(
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=uid)], DimensionIndexSequence=indices
    )


def _shared_groups(scan: Scan) -> Dataset:
    stack = scan.stack
    step_mm = abs(scan.volume.affine[:3, 0] @ axes(stack.orientation)[2])
    measures = item(
        PixelSpacing=_decimals(*stack.pixel_spacing_mm),
        SliceThickness=_decimals(stack.thickness_mm),
        SpacingBetweenSlices=_decimals(round(step_mm, 6)),
    )
    orientation = item(ImageOrientationPatient=_decimals(*stack.orientation))
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _per_frame_groups(frames: list[_Frame], scan: Scan) -> list[Dataset]:
    used, groups = sorted({frame.image for frame in frames}, reverse=True), []
    for frame in frames:
        source = sop_item(*image_of(scan.sources[frame.image]))
        source.SpatialLocationsPreserved, source.PurposeOfReferenceCodeSequence = "YES", [codes.SOURCE_IMAGE]
        position_mm = scan.stack.slices[frame.image].position_mm
        groups.append(
            item(
                DerivationImageSequence=[
                    item(SourceImageSequence=[source], DerivationCodeSequence=[codes.SEGMENTATION])
                ],
                FrameContentSequence=[
                    item(DimensionIndexValues=[frame.segment, used.index(frame.image) + 1])
                ],
                PlanePositionSequence=[item(ImagePositionPatient=_decimals(*position_mm))],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=frame.segment)],
            )
        )
    return groups


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]
