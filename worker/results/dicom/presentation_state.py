"""A Grayscale Presentation State: a lung window, the outcome, and a ring and a label for each nodule."""

from collections.abc import Iterable

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from worker.cad.nodule import Nodule
from worker.intake.header import functional_group, numbers
from worker.intake.scan import Scan, SourceImage
from worker.protocol.identity import PRODUCT, InstanceReference, ResultType
from worker.results.dicom.common_attributes import CommonAttributes, item, sop_item
from worker.results.dicom.segmentation import cielab
from worker.results.findings import Findings
from worker.results.placement import image_of, ring, sections
from worker.results.text import wording

_OUTCOME_LAYER = "OUTCOME"
_RING_POINTS = 48
_LABEL_PIXELS = (200, 16)  # at a matrix of 512


def presentation_state(common: CommonAttributes, findings: Findings, scan: Scan) -> Dataset:
    """Build the presentation state for all images of the analysed series."""
    stack = scan.stack
    state = common.new_instance(ResultType.PR)
    state.BodyPartExamined = "CHEST"
    state.ContentLabel = "NODULES"
    state.ContentDescription = common.headline
    state.ContentCreatorName = ""
    state.ReferencedSeriesSequence = [
        item(SeriesInstanceUID=stack.series_uid, ReferencedImageSequence=_images(scan.sources))
    ]
    state.DisplayedAreaSelectionSequence = [
        item(
            DisplayedAreaTopLeftHandCorner=[1, 1],
            DisplayedAreaBottomRightHandCorner=[stack.columns, stack.rows],
            PresentationSizeMode="SCALE TO FIT",
            PresentationPixelSpacing=[format_number_as_ds(float(mm)) for mm in stack.pixel_spacing_mm],
        )
    ]
    state.PresentationLUTShape = "IDENTITY"
    _set_lung_window(state, scan)
    state.GraphicLayerSequence = [
        item(GraphicLayer=_OUTCOME_LAYER, GraphicLayerOrder=1),
        *map(_layer, findings.nodules),
    ]
    state.GraphicAnnotationSequence = [_outcome(common), *(_mark(each, scan) for each in findings.nodules)]
    return state


def _set_lung_window(state: Dataset, scan: Scan) -> None:
    """A state's one rescale replaces the images', so images that differ get a window of their own."""
    by_rescale: dict[tuple[float, float], list[SourceImage]] = {}
    for source in scan.sources:
        transform = functional_group(source.dataset, source.frame, "PixelValueTransformationSequence")
        (slope,) = numbers(transform, "RescaleSlope", 1) or (1.0,)
        (intercept,) = numbers(transform, "RescaleIntercept", 1) or (0.0,)
        by_rescale.setdefault((slope, intercept), []).append(source)
    usual_slope, usual_intercept = max(by_rescale, key=lambda rescale: len(by_rescale[rescale]))
    state.RescaleSlope = format_number_as_ds(usual_slope)
    state.RescaleIntercept = format_number_as_ds(usual_intercept)
    state.RescaleType = "HU"
    center, width = wording.LUNG_WINDOW_HU
    state.SoftcopyVOILUTSequence = []
    for (slope, intercept), sources in by_rescale.items():
        window = item(
            WindowCenter=format_number_as_ds((center - intercept) / slope * usual_slope + usual_intercept),
            WindowWidth=format_number_as_ds(max(1.0, abs(width / slope * usual_slope))),
            WindowCenterWidthExplanation="LUNG",
        )
        if len(by_rescale) > 1:
            window.ReferencedImageSequence = _images(sources)
        state.SoftcopyVOILUTSequence.append(window)


def _layer(nodule: Nodule) -> Dataset:
    return item(
        GraphicLayer=wording.name(nodule).upper(),
        GraphicLayerOrder=nodule.number + 1,
        GraphicLayerRecommendedDisplayCIELabValue=cielab(nodule.number),
        GraphicLayerDescription=wording.label(nodule),
    )


def _outcome(common: CommonAttributes) -> Dataset:
    """On every image, or one without a ring would look as if it had been searched and found clear."""
    text = item(
        UnformattedTextValue=f"{PRODUCT} (unverified): {common.headline}",
        BoundingBoxAnnotationUnits="DISPLAY",
        BoundingBoxTopLeftHandCorner=[0.1, 0.95],
        BoundingBoxBottomRightHandCorner=[0.9, 0.99],
        BoundingBoxTextHorizontalJustification="CENTER",
    )
    return item(GraphicLayer=_OUTCOME_LAYER, TextObjectSequence=[text])


def _mark(nodule: Nodule, scan: Scan) -> Dataset:
    """Positions are column, then row, from the outer corner of the first pixel, and lie within the image."""
    around = ring(scan.volume, nodule)
    size = np.array([scan.stack.columns, scan.stack.rows])
    center = np.array([around.column, around.row]) + 0.5
    radii = around.radius_mm / scan.volume.spacing_mm[:0:-1]
    inward = np.where(center < size / 2, 1, -1)
    is_round = np.isclose(radii[0], radii[1], rtol=1e-3)
    if is_round:
        points = np.array([center, center + inward * (radii[0], 0)])
    else:
        turns = np.arange(_RING_POINTS + 1) % _RING_POINTS * 2 * np.pi / _RING_POINTS
        points = center + radii * np.column_stack([np.cos(turns), np.sin(turns)])
    graphic = item(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(points),
        GraphicData=points.clip(0, size).ravel().tolist(),
        GraphicType="CIRCLE" if is_round else "POLYLINE",
        GraphicFilled="N",
    )
    box = np.array(_LABEL_PIXELS) * size / 512
    middle = center + inward * (0, radii[1] + box[1])
    text = item(
        UnformattedTextValue=wording.label(nodule),
        BoundingBoxAnnotationUnits="PIXEL",
        BoundingBoxTopLeftHandCorner=(corner := (middle - box / 2).clip(0, size - box)).tolist(),
        BoundingBoxBottomRightHandCorner=(corner + box).tolist(),
        BoundingBoxTextHorizontalJustification="CENTER",
    )
    return item(
        ReferencedImageSequence=_images(sections(scan, nodule)),
        GraphicLayer=wording.name(nodule).upper(),
        GraphicObjectSequence=[graphic],
        TextObjectSequence=[text],
    )


def _images(sources: Iterable[SourceImage]) -> list[Dataset]:
    frames: dict[InstanceReference, list[int]] = {}
    for reference, frame in map(image_of, sources):
        frames.setdefault(reference, []).extend([frame] if frame else [])
    return [sop_item(reference, sorted(numbers) or None) for reference, numbers in frames.items()]
