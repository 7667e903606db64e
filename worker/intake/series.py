"""Which stacks one series offers, or why it offers none."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydicom import uid

from worker.intake import descriptions, limits
from worker.intake.acquisitions import Acquisition, split_into_acquisitions
from worker.intake.header import ImageHeader
from worker.intake.joining import join_series
from worker.intake.rules import Rules
from worker.intake.stack import MIN_SLICES, ROUNDING_MM, THICK_MM, ImageFrame, Stack, assemble_stack

CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_MAX_TILT_DEGREES = 35  # gantries tilt by up to 30
_PIXEL_RANGE_MM = (0.05, 5.0)
_NO_GEOMETRY = "position, orientation or pixel spacing is missing or invalid"


@dataclass(frozen=True)
class SeriesStacks:
    """The stacks that one series offers or, if there are none, a clause that says why.

    `acquisitions` include those that are too short to stand alone.
    """

    stacks: tuple[Stack, ...] = ()
    exclusion: str = ""
    acquisitions: Sequence[Acquisition] = ()


def is_ct(header: ImageHeader) -> bool:
    """Tell whether an object is CT, by its modality or, where that says nothing, by its SOP class."""
    return header.modality == "CT" or (header.modality in ("", "OT") and header.sop_class_uid in CT_CLASSES)


def stacks_of_series(headers: Sequence[ImageHeader], rules: Rules) -> SeriesStacks:
    """Build every stack that can be analysed from the headers of one series, each UID given once."""
    if sum(len(header.frames) for header in headers) > 10 * limits.MAX_FRAMES:
        return SeriesStacks(exclusion=f"it has more than the limit of {limits.MAX_FRAMES:,} slices")
    left_out: Counter[str] = Counter()
    usable = []
    for header in headers:
        if why := _object_exclusion(header):
            left_out[why] += 1
            continue
        if unplaced := header.frame_count - len(header.frames):
            left_out[header.geometry_fault or _NO_GEOMETRY] += unplaced
        for image in (ImageFrame(header, frame) for frame in header.frames):
            if why := _image_exclusion(image, rules):
                left_out[why] += 1
            else:
                usable.append(image)

    total = left_out.total() + len(usable)
    stacks = []
    numbers = {header.instance_number for header in headers}
    acquisitions = split_into_acquisitions(usable) if usable else []
    for images, seams_mm in acquisitions:
        stack = _stack(images, numbers, rules)
        if isinstance(stack, str):
            left_out[stack] += len(images)
        else:
            stacks.append(_note_seams(stack, seams_mm) if seams_mm else stack)
    if not stacks:
        return SeriesStacks(exclusion=left_out.most_common(1)[0][0], acquisitions=acquisitions)
    fault = min((header.geometry_fault for header in headers if header.geometry_fault), default="")
    noted = tuple(_note_unused_images(stack, total, len(stacks) > 1, fault) for stack in stacks)
    return SeriesStacks(noted, acquisitions=acquisitions)


def stacks_across_series(offers: Sequence[SeriesStacks], rules: Rules) -> list[Stack]:
    """Build the stacks that are divided between series, from what each series of a study offers."""
    stacks, acquisitions = [], [each for offer in offers for each in offer.acquisitions]
    numbers = {image.header.instance_number for each in acquisitions for image in each.images}
    for images, seams_mm in join_series(acquisitions):
        if isinstance(stack := _stack(images, numbers, rules), Stack):
            stacks.append(_note_series(_note_seams(stack, seams_mm) if seams_mm else stack, images))
    return stacks


def _object_exclusion(header: ImageHeader) -> str | None:
    if not is_ct(header):
        return f"it is not CT (modality {header.modality or 'not given'})"
    if header.sop_class_uid not in (*CT_CLASSES, "") or header.colour or "SCREEN SAVE" in header.image_type:
        return "it is a screen capture or a document, not CT slices"
    if "LOCALIZER" in header.image_type:
        return "it is a localizer"
    if header.frame_count > limits.MAX_FRAMES:
        return f"it has more than the limit of {limits.MAX_FRAMES:,} frames"
    if min(header.rows, header.columns, header.frame_count) < 1:
        return "the size of its images is missing or invalid"
    if max(header.rows, header.columns) > limits.MAX_MATRIX:
        return f"its images have more than the limit of {limits.MAX_MATRIX:,} rows or columns"
    return None


def _image_exclusion(image: ImageFrame, rules: Rules) -> str | None:
    header, frame, _ = image
    thickness = frame.thickness_mm or 0
    slab = "DERIVED" in frame.image_type and thickness > THICK_MM
    if "LOCALIZER" in frame.image_type:
        return "it is a localizer"
    if descriptions.names_projection(*frame.image_type, header.series_description if slab else ""):
        return "it is a projection, such as a MIP"
    if not descriptions.holds_attenuation(frame.image_type, frame.rescale_type):
        return "its values are not Hounsfield units"
    across, down = frame.orientation[:3], frame.orientation[3:]
    if abs(across[0] * down[1] - across[1] * down[0]) < math.cos(math.radians(_MAX_TILT_DEGREES)):
        return "it is not axial"
    if thickness > rules.max_thickness_mm + ROUNDING_MM:
        return f"its slices are {thickness:.3g} mm thick, and the limit is {rules.max_thickness_mm:g} mm"
    if not all(_PIXEL_RANGE_MM[0] <= spacing <= _PIXEL_RANGE_MM[1] for spacing in frame.spacing_mm):
        return "its pixel spacing is not that of a clinical CT"
    return None


def _stack(images: list[ImageFrame], numbers: set[int | None], rules: Rules) -> Stack | str:
    if len(images) < MIN_SLICES <= sum(1 + len(image.copies) for image in images):
        return "its slice positions repeat, so that it shows no volume"
    if len(images) < MIN_SLICES:
        return f"it has fewer than {MIN_SLICES} slices that line up"
    stack = assemble_stack(images, numbers)
    if stack.spacing_mm > rules.max_thickness_mm + ROUNDING_MM:
        return (
            f"its slices lie {stack.spacing_mm:.3g} mm apart, and the limit is {rules.max_thickness_mm:g} mm"
        )
    if stack.shape[0] > limits.MAX_FRAMES:
        return f"it has more than the limit of {limits.MAX_FRAMES:,} slices"
    if math.prod(stack.shape) > limits.MAX_VOXELS:
        return f"it would decode to more than the limit of {2 * limits.MAX_VOXELS / 2**30:g} GiB"
    if stack.field_of_view_mm > limits.MAX_FIELD_OF_VIEW_MM:
        return f"its field of view is wider than the limit of {limits.MAX_FIELD_OF_VIEW_MM:,g} mm"
    travel_mm = math.dist(stack.slices[0].position_mm, stack.slices[-1].position_mm)
    if travel_mm > limits.MAX_LENGTH_MM:
        return f"it is longer than the limit of {limits.MAX_LENGTH_MM:,g} mm"
    if stack.length_mm < travel_mm * math.cos(math.radians(_MAX_TILT_DEGREES)):
        return "its slices do not line up"
    return stack


def _note_seams(stack: Stack, seams_mm: Sequence[float]) -> Stack:
    where = f"at z = {seams_mm[0]:.1f} mm" if len(seams_mm) == 1 else f"in {len(seams_mm)} places"
    note = (
        f"Acquisitions that overlap were joined {where}, where breathing may have hidden or doubled a nodule."
    )
    return replace(stack, joined=True, notes=(*stack.notes, note))


def _note_series(stack: Stack, images: Sequence[ImageFrame]) -> Stack:
    """Say which series were joined, and whether their positions can be trusted to meet."""
    numbers = {image.header.series_uid: image.header.series_number for image in images}
    named = sorted({number for number in numbers.values() if number is not None})
    which = f"{len(numbers)} series"
    if len(named) == len(numbers) <= 3:
        which = f"Series {', '.join(map(str, named[:-1]))} and {named[-1]}"
    note = f"{which} were joined into one volume. A nodule at a join may be hidden, doubled or mis-sized."
    # An anonymiser may give each slice a frame of its own, which says nothing either way.
    frames = {image.header.frame_of_reference_uid for image in images} - {""}
    reasons = stack.reasons
    if 1 < len(frames) <= len(numbers):
        reasons += (
            "The joined series have different frames of reference, so lung at a join may be missing.",
        )
    kernel = max((stack.kernel, *(image.frame.kernel for image in images)), key=descriptions.is_very_sharp)
    return replace(stack, joined=True, kernel=kernel, reasons=reasons, notes=(*stack.notes, note))


def _note_unused_images(stack: Stack, total: int, several: bool, geometry_fault: str) -> Stack:
    rest = total - sum(1 + len(each.copies) for each in stack.slices)
    notes = [f"An image could not be placed: {geometry_fault}."] if geometry_fault else []
    if several and not stack.joined:
        notes.append(
            f"The series holds more than one acquisition; {rest} of its {total} images were left out."
        )
    elif rest == 1 and not stack.joined:
        notes.append("1 image of the series does not belong with its slices and was left out.")
    elif rest and not stack.joined:
        notes.append(f"{rest} images of the series do not belong with its slices and were left out.")
    return replace(stack, notes=(*stack.notes, *notes))
