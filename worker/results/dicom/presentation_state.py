"""A Grayscale Presentation State: a lung window, the outcome, and a labelled mark for each finding."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from worker.cad.nodule import Nodule, Opacity
from worker.intake.header import functional_group, numbers
from worker.intake.scan import Scan, SourceImage
from worker.protocol.identity import PRODUCT, InstanceReference, ResultType
from worker.results.dicom.common_attributes import CommonAttributes, item, short_text, sop_item
from worker.results.dicom.segmentation import cielab
from worker.results.findings import Findings
from worker.results.placement import LUNG_WINDOW_HU, image_of, key_image, opacity_points_mm, ring, sections
from worker.results.text import lesions

_OUTCOME_LAYER = "OUTCOME"
_RING_POINTS = 48
_LABEL_PIXELS = (280, 16)  # at a matrix of 512


def presentation_state(common: CommonAttributes, findings: Findings, scan: Scan) -> Dataset:
    """Build the presentation state for all images of the analysed series."""
    stack = scan.stack
    state = common.new_instance(ResultType.PR)
    state.BodyPartExamined = "CHEST"
    state.ContentLabel = "NODULES"
    state.ContentDescription = short_text(common.headline)
    state.ContentCreatorName = ""
    state.ReferencedSeriesSequence = [
        item(SeriesInstanceUID=uid, ReferencedImageSequence=_images(sources))
        for uid in stack.series_uids
        if (sources := [each for each in scan.sources if image_of(each)[0].series_uid == uid])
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
    layers, annotations = [item(GraphicLayer=_OUTCOME_LAYER, GraphicLayerOrder=1)], [_outcome(common)]
    for nodule in findings.nodules:
        colour = lesions.colour(nodule.number)
        layers.append(_layer(lesions.identifier(nodule), len(layers) + 1, colour, lesions.label(nodule)))
        annotations.append(_nodule_ring(nodule, scan))
    for letter, opacity in findings.lettered_opacities.items():
        name, label = lesions.opacity_name(letter), lesions.opacity_label(letter, opacity)
        layers.append(_layer(name, len(layers) + 1, lesions.OPACITY_COLOUR, label))
        annotations.append(_opacity_box(name, label, opacity, scan))
    state.GraphicLayerSequence, state.GraphicAnnotationSequence = layers, annotations
    return state


def _set_lung_window(state: Dataset, scan: Scan) -> None:
    """Set the rescale and the lung window.

    A state's one rescale replaces the images', so images that differ get a window of their own.
    """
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
    center, width = LUNG_WINDOW_HU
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


def _layer(name: str, order: int, colour: tuple[int, int, int], label: str) -> Dataset:
    return item(
        GraphicLayer=name.upper(),
        GraphicLayerOrder=order,
        GraphicLayerRecommendedDisplayCIELabValue=cielab(colour),
        GraphicLayerDescription=short_text(label),
    )


def _outcome(common: CommonAttributes) -> Dataset:
    """Write the outcome on every image, or one without a ring would look searched and found clear."""
    status = "verified" if common.is_verified else "unverified"
    text = item(
        UnformattedTextValue=f"{PRODUCT} ({status}): {common.headline}",
        BoundingBoxAnnotationUnits="DISPLAY",
        BoundingBoxTopLeftHandCorner=[0.1, 0.95],
        BoundingBoxBottomRightHandCorner=[0.9, 0.99],
        BoundingBoxTextHorizontalJustification="CENTER",
    )
    return item(GraphicLayer=_OUTCOME_LAYER, TextObjectSequence=[text])


def _nodule_ring(nodule: Nodule, scan: Scan) -> Dataset:
    around = ring(scan.volume, nodule)
    center = np.array([around.column, around.row]) + 0.5
    radii = around.radius_mm / scan.volume.spacing_mm[:0:-1]
    if np.isclose(radii[0], radii[1], rtol=1e-3):
        graphic = _graphic("CIRCLE", np.array([center, center + _inward(center, scan) * (radii[0], 0)]), scan)
    else:
        turns = np.arange(_RING_POINTS + 1) % _RING_POINTS * 2 * np.pi / _RING_POINTS
        graphic = _graphic("POLYLINE", center + radii * np.column_stack([np.cos(turns), np.sin(turns)]), scan)
    if lesions.is_possible(nodule):
        graphic.LineStyleSequence = [_dashed(lesions.colour(nodule.number))]
    return item(
        ReferencedImageSequence=_images(sections(scan, nodule)),
        GraphicLayer=lesions.identifier(nodule).upper(),
        GraphicObjectSequence=[graphic],
        TextObjectSequence=[_label(lesions.label(nodule), center, radii[1], scan)],
    )


def _opacity_box(name: str, label: str, opacity: Opacity, scan: Scan) -> Dataset:
    indices = scan.volume.to_index(opacity_points_mm(opacity))
    half_voxel = opacity.extent.spacing_mm / scan.volume.spacing_mm / 2
    first, top, left = indices.min(axis=0) - half_voxel + (0, 0.5, 0.5)
    last, bottom, right = indices.max(axis=0) + half_voxel + (0, 0.5, 0.5)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
    shown_on = [source for source in scan.sources if first <= source.slice_index <= last]
    return item(
        ReferencedImageSequence=_images(dict.fromkeys([*shown_on, key_image(scan, opacity)])),
        GraphicLayer=name.upper(),
        GraphicObjectSequence=[_graphic("POLYLINE", corners, scan)],
        TextObjectSequence=[_label(label, corners[:4].mean(axis=0), (bottom - top) / 2, scan)],
    )


def _graphic(shape: str, points: NDArray, scan: Scan) -> Dataset:
    """Build a shape from (column, row) points, counted from the outer corner of the first pixel."""
    return item(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(points),
        GraphicData=points.clip(0, _matrix(scan)).ravel().tolist(),
        GraphicType=shape,
        GraphicFilled="N",
    )


def _dashed(colour: tuple[int, int, int]) -> Dataset:
    return item(
        PatternOnColorCIELabValue=cielab(colour),
        PatternOnOpacity=1.0,
        PatternOffOpacity=0.0,
        LineThickness=1.0,
        LineDashingStyle="DASHED",
        LinePattern=0xFF00FF00,
        ShadowStyle="OFF",
        ShadowOffsetX=0.0,
        ShadowOffsetY=0.0,
        ShadowColorCIELabValue=cielab((0, 0, 0)),
        ShadowOpacity=0.0,
    )


def _label(text: str, center: NDArray, half_height: float, scan: Scan) -> Dataset:
    """Place a text above or below a mark, whichever is nearer to the middle of the image."""
    box = np.array(_LABEL_PIXELS) * _matrix(scan) / 512
    middle = center + _inward(center, scan) * (0, half_height + box[1])
    corner = (middle - box / 2).clip(0, _matrix(scan) - box)
    return item(
        UnformattedTextValue=text,
        BoundingBoxAnnotationUnits="PIXEL",
        BoundingBoxTopLeftHandCorner=corner.tolist(),
        BoundingBoxBottomRightHandCorner=(corner + box).tolist(),
        BoundingBoxTextHorizontalJustification="CENTER",
    )


def _matrix(scan: Scan) -> NDArray[np.int_]:
    return np.array([scan.stack.columns, scan.stack.rows])


def _inward(position: NDArray, scan: Scan) -> NDArray[np.int_]:
    return np.where(position < _matrix(scan) / 2, 1, -1)


def _images(sources: Iterable[SourceImage]) -> list[Dataset]:
    frames: dict[InstanceReference, list[int]] = {}
    for reference, frame in map(image_of, sources):
        frames.setdefault(reference, []).extend([frame] if frame else [])
    return [sop_item(reference, sorted(numbers) or None) for reference, numbers in frames.items()]
