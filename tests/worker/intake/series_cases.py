"""Field cases in how a chest is divided into acquisitions and series."""

import numpy as np
from pydicom import uid

from tests.worker.intake.cases import (
    PARTLY,
    REFUSED,
    case,
    copies,
    middle,
    other_series,
    slabs,
    update,
    without_middle,
)
from tests.worker.intake.encodings import store, values
from tests.worker.intake.headers import enhanced

# One chest, in several pieces or several times.


@case()
def some_slices_twice(images):
    return images + copies(images[3::9])


@case()
def every_slice_twice(images):
    return images + copies(images)


@case(REFUSED, "nothing tells the acquisitions apart")
def two_scans_that_nothing_tells_apart(images):
    again = copies(images)
    for image in again:
        store(image, np.roll(values(image), 1, axis=0))
    return images + again


@case(words="were joined")
def overlapping_acquisitions(images):
    half = len(images) // 2
    update(images, AcquisitionNumber=1)
    return images[: half + 3] + copies(images[half - 3 :], AcquisitionNumber=2)


@case()
def some_slices_twice_with_rounded_positions(images):
    again = copies(images[3::9])
    for image in again:
        image.ImagePositionPatient = [round(mm + 0.04, 2) for mm in image.ImagePositionPatient]
    return images + again


def parts(*pieces, **attributes):
    """Each piece as a series of its own, numbered from 1. `attributes` are set on the last."""
    result = [other_series(piece, number, f"Part {number}") for number, piece in enumerate(pieces, 2)]
    for part in result:
        for number, image in enumerate(part, 1):
            image.InstanceNumber = number
    update(result[-1], **attributes)
    return [image for part in result for image in part]


def halves(images, **attributes):
    return parts(images[: len(images) // 2], images[len(images) // 2 :], **attributes)


@case(words="Series 2 and 3 were joined")
def a_chest_in_two_series(images):
    return halves(images)


@case(words="Series 2, 3 and 4 were joined")
def a_chest_in_three_series_that_overlap(images):
    third = len(images) // 3
    return parts(images[2 * third :], images[: third + 4], images[third : 2 * third + 1])


@case(words="were joined")
def odd_and_even_slices_in_two_series(images):
    return parts(images[::2], images[1::2])


@case(words="were joined")
def two_slices_in_a_series_of_their_own(images):
    return parts(without_middle(2)(images), middle(images, 2))


@case(words="were joined")
def a_chest_in_two_series_with_two_kernels(images):
    return halves(images, ConvolutionKernel="LUNG")


@case(words="were joined")
def a_chest_in_two_enhanced_objects(images):
    files = halves(images)
    return [enhanced(files[: len(images) // 2]), enhanced(files[len(images) // 2 :])]


@case(PARTLY, "Slices are missing", without_middle(3))
def a_chest_in_two_series_with_a_gap(images):
    return parts(images[: len(images) // 2], images[len(images) // 2 + 3 :])


@case(PARTLY, "different frames of reference")
def a_chest_in_two_frames_of_reference(images):
    return halves(images, FrameOfReferenceUID=uid.generate_uid())


@case(words="were joined")
def a_split_chest_beside_a_split_virtual_one(images):
    virtual = halves(images)
    for image in virtual:
        image.SeriesDescription = "VNC"
        store(image, values(image).clip(max=60))
    return virtual + halves(images)


# Several series.


@case()
def three_longer_abdominal_phases(images):
    phases = []
    for number in range(3):
        phases += (phase := other_series(images + images[:20], 90 + number, ""))
        x, y, z = images[0].ImagePositionPatient
        step_mm = images[1].ImagePositionPatient[2] - z
        abdomen = values(images[0]).clip(min=-100)
        abdomen[: len(abdomen) // 8] = -1000
        rng = np.random.default_rng(number)
        for k, image in enumerate(phase):
            image.update({"InstanceNumber": k, "ImagePositionPatient": [x, y, round(z - step_mm * k, 3)]})
            store(image, abdomen + rng.integers(-9, 9, abdomen.shape))
    return phases + images


@case()
def a_described_minip_first(images):
    projections = slabs(images, np.min)
    update(projections, ImageType=["DERIVED", "SECONDARY", "MPR"], SeriesDescription="Lung MinIP 3/1")
    return projections + images


@case()
def an_unlabelled_mip_first(images):
    return slabs(images, np.max) + images


@case(PARTLY, "intensity projections", None)
def only_an_unlabelled_minip(images):
    return slabs(images, np.min)


@case()
def virtual_non_contrast_first(images):
    virtual = other_series(images, 0, "Thorax", ImageType=["DERIVED", "PRIMARY", "AXIAL", "MAT_REMOVED"])
    for image in virtual:
        store(image, values(image).clip(max=60))
    update(images, ImageType=["DERIVED", "PRIMARY", "AXIAL", "VMI"], SeriesDescription="Mono 70 keV")
    return virtual + images


@case(words="expiratory")
def only_an_expiratory_series(images):
    update(images, SeriesDescription="HRCT Expiration")


@case()
def a_damaged_series_first(images):
    damaged = other_series(images, 0, "")
    for image in middle(damaged, 10):
        image.PixelData = bytes(len(image.PixelData))
    return damaged + images
