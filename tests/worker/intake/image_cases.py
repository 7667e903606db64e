"""Field cases in the values, the pixels and the files of one series."""

import io
import zipfile

import numpy as np
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate

from tests.worker.intake.cases import (
    PARTLY,
    REFUSED,
    case,
    middle,
    update,
    without_middle,
)
from tests.worker.intake.encodings import parsed, put, store, to_bytes, transcode, values
from tests.worker.intake.headers import enhanced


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


@case(REFUSED, "not Hounsfield units")
def doubled_slope(images):
    for image in images:
        store(image, values(image))
        image.RescaleSlope = 2


@case(REFUSED, "air reads about -11")
def an_intercept_120_too_low(images):
    for image in images:
        image.RescaleIntercept -= 120


@case(REFUSED, "not Hounsfield units")
def an_intercept_120_too_high(images):
    for image in images:
        image.RescaleIntercept += 120


@case(PARTLY, "not Hounsfield units", without_middle(8))
def some_intercepts_120_too_low(images):
    an_intercept_120_too_low(middle(images, 8))


@case()
def an_inverted_display(images):
    update(images, PhotometricInterpretation="MONOCHROME1")


@case()
def an_overlay_in_the_unused_bits(images):
    for image in images:
        store(image, values(image), signed=False, bits=12, intercept=-1024)
        stored = np.frombuffer(image.PixelData, "<u2").copy()
        stored[::7] |= 1 << 13
        image.PixelData = stored.tobytes()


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


@case()
def one_deflated_file_for_all_slices(images):
    whole = enhanced(images)
    whole.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return [whole]


@case()
def a_file_header_that_names_the_wrong_syntax(images):
    stated, true = (f"{each}\0".encode() for each in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian))
    for image in images:
        transcode(image, uid.ImplicitVRLittleEndian)
    return [to_bytes(image).replace(b"\x12\0" + true, b"\x14\0" + stated, 1) for image in images]


# Copies with one instance UID.


def with_copy(images, change):
    (copy,) = parsed([to_bytes(middle(images, 1)[0])])
    change(copy)
    return [*images, copy]


@case(PARTLY, "files with the same UID differ")
def a_copy_with_other_pixels(images):
    return with_copy(images, lambda copy: store(copy, values(copy)[::-1]))


@case(PARTLY, "files with the same UID differ")
def a_compressed_copy_with_other_pixels(images):
    *_, copy = files = a_copy_with_other_pixels(images)
    transcode(copy, uid.JPEGLSLossless)
    return files


@case(PARTLY, "files with the same UID differ")
def a_copy_with_another_intercept(images):
    return with_copy(images, lambda copy: copy.update({"RescaleIntercept": copy.RescaleIntercept + 24}))


@case(PARTLY, "files with the same UID differ")
def a_copy_in_another_place(images):
    return with_copy(
        images, lambda copy: copy.update({"ImagePositionPatient": images[0].ImagePositionPatient})
    )


@case()
def a_copy_that_stores_the_same_values_otherwise(images):
    return with_copy(images, lambda copy: store(copy, values(copy), signed=False, intercept=-2000))


@case()
def a_lossy_copy_first(images):
    *_, copy = with_copy(images, lambda copy: store(copy, values(copy), signed=False, intercept=-1024))
    transcode(copy, uid.JPEGLSNearLossless)
    return [copy, *images]


@case()
def an_undecodable_copy_first(images):
    return with_copy(images, lambda copy: an_undecodable_image([copy]))[::-1]
