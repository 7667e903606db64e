"""A clean chest CT written again with the faults of scanners, archives and anonymisers.

A case takes the images of one uncompressed series, in order of height, and may change them. It returns the
files to hand in, or None for those images. Positions are shares of the length, so any chest will do.
"""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate

from tests.worker.intake.encodings import parsed, put, store, to_bytes, transcode, values
from worker.protocol.findings import AnalysisStatus

ANALYSED, PARTLY, REFUSED = (
    AnalysisStatus.ANALYSED,
    AnalysisStatus.PARTLY_ANALYSED,
    AnalysisStatus.NOT_ANALYSED,
)


@dataclass(frozen=True)
class Case:
    """`words` must be in a reason or a note. `like` picks the clean images that give the same volume."""

    write: Callable
    status: AnalysisStatus
    words: str
    like: Callable | None

    def files(self, clean):
        images = parsed(clean)
        return [to_bytes(each) for each in self.write(images) or images]


CASES = {}


def case(status=ANALYSED, words="", like=lambda images: images):
    def register(write):
        CASES[write.__name__] = Case(write, status, words, None if status is REFUSED else like)
        return write

    return register


def copies(images, **attributes):
    result = parsed(map(to_bytes, images))
    for image in result:
        image.update({"SOPInstanceUID": uid.generate_uid(), **attributes})
    return result


def other_series(images, number, description, **attributes):
    labels = {"SeriesNumber": number, "SeriesDescription": description}
    return copies(images, SeriesInstanceUID=uid.generate_uid(), **labels, **attributes)


def update(images, **attributes):
    for image in images:
        image.update(attributes)


def middle(images, count):
    return images[len(images) // 2 :][:count]


def without_middle(count):
    return lambda images: images[: len(images) // 2] + images[len(images) // 2 + count :]


def slabs(images, combine):
    result = other_series(images, 0, "")
    for k, slab in enumerate(result):
        store(slab, combine([values(image) for image in images[k : k + 3]], axis=0))
    return result


@case()
def clean(images):
    pass


# Values that are present but malformed.


@case()
def commas_in_the_rescale(images):
    for image in images:
        store(image, values(image), slope=0.25, intercept=-10.5)
        put(image, "RescaleSlope", b"0,25")
        put(image, "RescaleIntercept", b"-10,5")


@case()
def commas_in_the_geometry(images):
    for image in images:
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"):
            put(image, keyword, image.get_item(keyword).value.replace(b".", b","))


@case(REFUSED, "RescaleSlope cannot be read")
def a_word_for_the_slope(images):
    for image in images:
        put(image, "RescaleSlope", b"half")


@case(PARTLY, "ImagePositionPatient cannot be read", without_middle(1))
def one_unreadable_position(images):
    put(middle(images, 1)[0], "ImagePositionPatient", b"1\\2\\#####")


@case()
def misspelt_rescale_type(images):
    update(images, RescaleType="Hounsfeld units")


@case()
def a_name_in_another_character_set(images):
    update(images, SpecificCharacterSet="ISO_IR 192", PatientName="M#ller^J#rg")
    return [to_bytes(image).replace(b"M#ller^J#rg", "Müller^Jörg".encode("latin-1")) for image in images]


@case()
def a_frame_of_reference_for_each_slice(images):
    for image in images:
        image.FrameOfReferenceUID = uid.generate_uid()


@case(REFUSED, "SeriesInstanceUID of its own")
def a_series_for_each_slice(images):
    for image in images:
        image.SeriesInstanceUID = uid.generate_uid()


# Pixels that are not what the header says.


@case()
def signed_pixels_declared_unsigned(images):
    for image in images:
        hu = values(image)
        store(image, hu & 0x1FFF, signed=False, bits=13)


@case()
def signed_jpeg_ls(images):
    for image in images:
        store(image, values(image), bits=13)
        transcode(image, uid.JPEGLSLossless)


@case(words="lossy", like=None)
def lossy_jpeg_without_its_flag(images):
    for image in images:
        store(image, values(image), signed=False, bits=12, intercept=-1024)
        transcode(image, uid.JPEGExtended12Bit)


@case(REFUSED, "not Hounsfield units")
def lost_intercept(images):
    for image in images:
        store(image, values(image), intercept=-1024)
        del image.RescaleIntercept


@case(REFUSED, "not Hounsfield units")
def lost_slope(images):
    for image in images:
        store(image, values(image), slope=0.5)
        del image.RescaleSlope


@case(PARTLY, "it is blank", without_middle(10))
def blank_slices(images):
    for image in middle(images, 10):
        image.PixelData = bytes(len(image.PixelData))


@case(PARTLY, "cannot be used", without_middle(1))
def a_slice_of_noise(images):
    (image,) = middle(images, 1)
    image.PixelData = np.random.default_rng(0).bytes(len(image.PixelData))


@case(PARTLY, "does not resemble", without_middle(1))
def a_slice_from_elsewhere(images):
    middle(images, 1)[0].PixelData = images[0].PixelData


@case(PARTLY, "cannot be decoded", without_middle(1))
def an_undecodable_image(images):
    (image,) = middle(images, 1)
    transcode(image, uid.JPEGLSLossless)
    image.PixelData = encapsulate([b"\xff\xd8" + bytes(500) + b"\xff\xd9"])


@case(PARTLY, "Slices are missing", without_middle(1))
def a_truncated_file(images):
    (cut,) = middle(images, 1)
    return [to_bytes(image)[:-500] if image is cut else image for image in images]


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
    blank_slices(damaged)
    return damaged + images


# Files.


@case()
def no_file_headers(images):
    files = []
    for k, image in enumerate(images):
        if k % 3 == 0:
            files.append(to_bytes(image)[132:])
        else:
            del image.file_meta
            image.preamble = None
            dcmwrite(file := io.BytesIO(), image, implicit_vr=k % 3 == 1, little_endian=True)
            files.append(file.getvalue())
    return files


@case()
def a_zipped_disc(images):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as disc:
        disc.writestr("viewer/start.exe", b"MZ" + bytes(999))
        for k, image in enumerate(images):
            disc.writestr(f"IMAGES/ST0/{k}", to_bytes(image))
            disc.writestr(f"__MACOSX/IMAGES/ST0/._{k}", b"\0\5\x16\7" + bytes(78))
    return [file.getvalue()]
