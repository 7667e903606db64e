import io
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from dicom_node.demo.phantom import datasets
from tests.worker.intake.headers import enhanced, loaded
from worker.cad.volume import Volume
from worker.intake.header import HeaderError, ImageHeader, is_uid
from worker.intake.scan import LoadError, load_scan
from worker.intake.selection import Verdict, select_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def images(count=6, **attributes):
    return datasets(Volume.upright(np.zeros((count, 8, 8), np.int16), (0, 0, 0), 1.0), **attributes)


def put(image, keyword, value):
    """As bytes from a file, which pydicom has yet to parse."""
    image[keyword] = RawDataElement(Tag(keyword), dictionary_VR(keyword), len(value), value, 0, False, True)


@pytest.mark.parametrize("text", ["", "..", "../1", "1..2", "1.2.", "1.2\n", "1/2", "１.２", "1.a", "1" * 65])
def test_an_invalid_uid_is_refused(text):
    assert not is_uid(text)


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"])
def test_a_bad_uid_is_named_but_not_repeated(keyword):
    (image,) = images(1)
    put(image, keyword, b"../../etc")
    with pytest.raises(HeaderError, match=f"^its {keyword} is not a valid UID$"):
        ImageHeader.from_dataset(image)
    put(image, keyword, b"1.02.3\0")
    assert "1.02.3" in repr(ImageHeader.from_dataset(image))


@pytest.mark.parametrize(
    ("age", "born", "years"),
    [
        ("058Y", "", 58),
        ("018M", "", 1.5),
        ("58", "", 58),
        ("58 years", "", 58),
        ("", "1991/03/01", 35),
        ("000Y", "", None),
        ("999Y", "", None),
        ("", "19910302", 34),
        ("", "19910301", 35),
        ("", "00000000", None),
        ("", "20260301", None),
    ],
)
def test_age(age, born, years):
    (image,) = images(1, PatientAge=age, PatientBirthDate=born, StudyDate="20260301")
    assert ImageHeader.from_dataset(image).patient_age_years == years


@pytest.mark.parametrize(
    "text",
    [
        b"0,7\\0,5",
        b" 0.7 \\ .5\0",
        b"0.7\\0.5\\",
        b"0.7, 0.5",
        b"0.7/0.5",
        b"0,7 0,5",
        b"0.7mm\\0.5 mm",
        b"7E-1\\+5,0e-01",
    ],
)
def test_a_malformed_number_that_can_mean_one_thing_is_read(text):
    series = images()
    for image in series:
        put(image, "PixelSpacing", text)
    scan = loaded(series)
    assert scan.stack.pixel_spacing_mm == (0.7, 0.5)
    assert list(scan.sources[0].dataset.PixelSpacing) == [0.7, 0.5]  # for the libraries that build results


@pytest.mark.parametrize("text", [b"1,2", b"0.7", b"0.7\\x", b"1.024,5\\1", b"nan\\1", b"1_0\\1", b"1\\\\1"])
def test_an_ambiguous_number_is_named(text):
    series = images()
    for image in series:
        put(image, "PixelSpacing", text)
    (reason,) = select_series(map(ImageHeader.from_dataset, series)).reasons
    assert "PixelSpacing cannot be read" in reason


@pytest.mark.parametrize("keyword", ["RescaleSlope", "RescaleIntercept"])
def test_an_unreadable_rescale_is_not_taken_for_absent(keyword):
    series = images()
    for image in series:
        put(image, keyword, b"1\\2")
    with pytest.raises(LoadError, match=f"{keyword} cannot be read"):
        loaded(series)


@pytest.mark.parametrize("keyword", ["SliceThickness", "InstanceNumber", "PatientAge", "StudyDate"])
def test_an_unreadable_value_that_can_be_spared_is_named_in_a_note(keyword):
    series = images()
    put(series[2], keyword, b"1/2/3 ")
    assert loaded(series).stack.notes == (f"The value of {keyword} cannot be read, and was not used.",)


def test_text_cannot_steer_a_terminal():
    (image,) = images(1, SeriesDescription="a\x1b[2J\nb")
    assert ImageHeader.from_dataset(image).series_description == "a [2J b"


def test_enhanced_frames_are_those_of_the_classic_images():
    classic = images()
    frames = [
        replace(ImageHeader.from_dataset(each).frames[0], number=n) for n, each in enumerate(classic, 1)
    ]
    assert list(ImageHeader.from_dataset(enhanced(classic)).frames) == frames


def test_a_huge_number_of_frames_is_not_walked():
    header = ImageHeader.from_dataset(images(1, NumberOfFrames=2**31 - 1)[0])
    assert (header.frame_count, header.frames) == (2**31 - 1, ())


def test_the_same_place_allows_for_rounding_only():
    one, two = map(ImageHeader.from_dataset, images(2))
    assert one.same_place(ImageHeader.from_dataset(images(1, ImagePositionPatient=[0.004, 0, 0])[0]))
    assert not one.same_place(two)
    assert not one.same_place(replace(one, series_uid="1.2"))


KEYWORDS = [
    "ImageType",
    "PatientID",
    "PatientAge",
    "PatientSex",
    "PatientBirthDate",
    "StudyDate",
    "SeriesNumber",
    "InstanceNumber",
    "AcquisitionNumber",
    "SeriesDescription",
    "BodyPartExamined",
    "ConvolutionKernel",
    "SliceThickness",
    "PixelSpacing",
    "Rows",
    "Columns",
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "NumberOfFrames",
    "RescaleSlope",
    "RescaleIntercept",
    "PixelPaddingValue",
    "BitsStored",
    "BitsAllocated",
    "SamplesPerPixel",
    "PixelRepresentation",
    "PhotometricInterpretation",
    "SpecificCharacterSet",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
]
ODD = st.sampled_from(["", " ", "0", "-1", "1", "2", "nan", "inf", "1e308", "1e-300", "1,5", "9" * 30, "x"])
VALUES = st.lists(ODD, min_size=1, max_size=6).map(lambda parts: "\\".join(parts).encode()) | st.binary(
    max_size=9
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.dictionaries(st.sampled_from(KEYWORDS), VALUES, min_size=1, max_size=2), st.sampled_from([1, 6]))
def test_any_header_value_gives_a_volume_or_a_named_refusal(damage, affected):
    series = images()
    for image in series[:affected]:
        for keyword, value in damage.items():
            put(image, keyword, value)
    headers = [ImageHeader.from_dataset(image) for image in series]
    assert ImageHeader.from_json(headers[0].to_json()) == headers[0]
    choice = select_series(headers)
    if choice.verdict is not Verdict.ANALYSE:
        assert choice.verdict is not Verdict.NOT_OURS and choice.reasons
        return
    try:
        scan = load_scan(choice.stacks[0], series)
        assert scan.volume.voxels.shape == scan.stack.shape
        assert scan.stack.slices == choice.stacks[0].slices or "cannot be used: it" in scan.stack.notes[-1]
    except LoadError as error:
        assert "cannot be used: it" in str(error)


def test_damaged_bytes_raise_nothing_but_a_header_error():
    file = io.BytesIO()
    images(1)[0].save_as(file)
    rng, read = random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(file.getvalue())
        for _ in range(3):
            damaged[rng.randrange(350, len(damaged) - 128)] = rng.randrange(256)
        try:
            dataset = dcmread(io.BytesIO(damaged))
        except Exception:
            continue
        try:
            read += bool(ImageHeader.from_dataset(dataset).to_json())
        except HeaderError:
            continue
    assert read > 20
