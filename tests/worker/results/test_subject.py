"""Headers as scanners and anonymisers really write them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from tests.peers import encoded
from tests.worker.results.spheres import THREE, errors, named, of_kind, study
from worker.protocol.identity import ResultType
from worker.results.dicom.common_attributes import item
from worker.results.pictures.canvas import BOLD, Style
from worker.results.subject import patient, subject_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(Invalid value|exceeds the maximum|encoding|Character Set)")

PERSONAL = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
NAMES = {
    "ISO_IR 100": "Müller^Jörg",
    "ISO_IR 192": "Nguyễn^Łukasz=王^小東",
    "GB18030": "Wang^XiaoDong=王^小东",
    "\\ISO 2022 IR 87": "Yamada^Tarou=山田^太郎=やまだ^たろう",
    "ISO 2022 IR 13\\ISO 2022 IR 87": "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎",
    "\\ISO 2022 IR 149": "Hong^Gildong=洪^吉洞=홍^길동",
    "ISO_IR 144": "Иванов^Пётр",
    "ISO_IR 126": "Διονυσιος",
    "ISO_IR 127": "قباني^لنزار",
    "ISO_IR 138": "שרון^דבורה",
    "ISO_IR 166": "นามสกุล^ชื่อ",
}
# Armenian, Bengali, Devanagari, Ethiopic, Georgian, Gujarati, Gurmukhi, Kannada, Khmer, Lao, Malayalam,
# Myanmar, Oriya, Sinhala, Tamil, Telugu, and traditional Chinese
OTHER_SCRIPTS = "Արամ রহিম प्रिया አበበ გიორგი પટેલ ਕੌਰ ರಮೇಶ ដារា ສົມພອນ രാജ အောင ଦାସ පෙරේරා கமலா రాజు 陳龍"


def put(image, keyword, value):
    """Bytes that pydicom would refuse to be given."""
    value += b" " * (len(value) % 2)
    vr = pydicom.datadict.dictionary_VR(keyword)
    image[Tag(keyword)] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)


def test_absent_attributes_give_valid_results_and_nothing_is_invented(tmp_path):
    def strip(image):
        for keyword in (*PERSONAL, "SliceThickness", "FrameOfReferenceUID", "InstanceNumber", "SeriesNumber"):
            del image[keyword]

    made = study(THREE[:1], edit=strip)
    for source in made.scan.sources:
        del source.dataset.SOPClassUID
    for each in (*made.results(), *made.failed().results()):
        assert errors(each, tmp_path) == []
        assert not any(each[keyword].value for keyword in PERSONAL)


def test_malformed_values_give_valid_results(tmp_path):
    def spoil(image):
        for keyword, value in (
            ("PatientSex", b"Male"),
            ("StudyTime", b"12:00:00"),
            ("PatientBirthDate", b"00000000"),
            ("PatientAge", b"61"),
            ("FrameOfReferenceUID", b""),
            ("SeriesNumber", b"two"),
        ):
            put(image, keyword, value)

    made = study(THREE[:1], edit=spoil)
    for each in (*made.results(), *made.failed().results()):
        assert errors(each, tmp_path) == []
        assert (each.PatientSex, each.StudyTime, each.PatientBirthDate) == ("M", "120000", "")


@pytest.mark.parametrize(
    ("keyword", "sent", "written"),
    [
        ("PatientSex", b"U", ""),
        ("PatientSex", b"female", "F"),
        ("PatientSex", b"W", ""),
        ("PatientBirthDate", b"1960.01.02", "19600102"),
        ("PatientBirthDate", b"19600231", ""),
        ("PatientBirthDate", b"02011960", ""),
        ("StudyDate", b"2024-03-04", "20240304"),
        ("StudyTime", b"101112.123", "101112.123"),
        ("StudyTime", b"250000", ""),
        ("AccessionNumber", b"longer than the sixteen allowed", "longer than the sixteen allowed"),
        ("PatientID", b"one\\two", ["one", "two"]),
        ("PatientName", b"M\xfcller", "Müller"),
    ],
)
def test_each_value_is_kept_mended_or_left_empty(keyword, sent, written):
    source = pydicom.Dataset()
    put(source, keyword, sent)
    assert subject_of(source)[keyword].value == written


@pytest.mark.parametrize("character_set", list(NAMES)[:6])
def test_names_survive_byte_for_byte_in_every_object(character_set, tmp_path):
    def rename(image):
        image.SpecificCharacterSet = character_set.split("\\")
        image.PatientName = image.ReferringPhysicianName = NAMES[character_set]

    made = study(THREE[:1], edit=rename)
    for each in (*made.results(), *made.failed().results({ResultType.SR})):
        assert each.PatientName == each.ReferringPhysicianName == NAMES[character_set]
        assert each.SpecificCharacterSet == made.images[0].SpecificCharacterSet
        assert made.images[0].PatientName.original_string in encoded(each)
        assert errors(each, tmp_path) == []


def test_bytes_that_the_declared_character_set_cannot_spell_go_back_as_they_came():
    name, identifier = "Prüfung^Renée".encode("latin-1"), b"\xc4-17"
    made = study(THREE[:1], edit=lambda image: image.update({"SpecificCharacterSet": "ISO_IR 192"}))
    put(made.images[0], "PatientName", name)
    put(made.images[0], "PatientID", identifier)
    for each in (*made.results(), *made.failed().results()):
        assert each.SpecificCharacterSet == "ISO_IR 192"
        assert (each.get_item("PatientName").value.strip(), each.get_item("PatientID").value) == (
            name,
            identifier,
        )


@pytest.mark.parametrize("method", ["Basic profile", None])
def test_the_order_the_time_zone_and_the_removal_of_identity_are_carried_over(method, tmp_path):
    def describe(image):
        image.TimezoneOffsetFromUTC, image.PatientIdentityRemoved = "-0330", "YES"
        image.DeidentificationMethod = method
        code = item(CodeValue="C1", CodingSchemeDesignator="99SITE", CodeMeaning="CT chest")
        request = item(RequestedProcedureID="R1", RequestedProcedureCodeSequence=[code, item(CodeValue="")])
        image.RequestAttributesSequence = [request]

    for each in study(THREE[:1], edit=describe).results():
        assert errors(each, tmp_path) == []
        assert each.PatientIdentityRemoved == "YES"
        assert each.DeidentificationMethod == (method or "Not stated in the source images")
        (request,) = (
            each.ReferencedRequestSequence
            if each.Modality in ("SR", "KO")
            else each.RequestAttributesSequence
        )
        assert (request.RequestedProcedureID, request.RequestedProcedureCodeSequence[0].CodeValue) == (
            "R1",
            "C1",
        )
        created = each.InstanceCreationDate + each.InstanceCreationTime + each.TimezoneOffsetFromUTC
        assert created.endswith("-0330")
        assert abs(datetime.strptime(created, "%Y%m%d%H%M%S%z") - datetime.now(UTC)) < timedelta(minutes=10)


@pytest.mark.parametrize("stated", [b"", b"CET", b"+2500"])
def test_without_a_valid_time_zone_in_the_source_the_machines_is_stated(stated):
    made = study([]).failed()
    put(made.images[0], "TimezoneOffsetFromUTC", stated)
    (report,) = made.results({ResultType.SR})
    assert report.TimezoneOffsetFromUTC == f"{datetime.now().astimezone():%z}"


def test_a_reason_in_another_script_survives_beside_the_name():
    def rename(image):
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 100", "Müller^Jörg"

    made = study([], edit=rename).failed().with_findings(reasons=("Series 胸部 is a scout.",))
    (report,) = made.results({ResultType.SR})
    assert (report.PatientName, named(report, "Reason")[0].TextValue) == (
        "Müller^Jörg",
        "Series 胸部 is a scout.",
    )


@pytest.mark.parametrize("declared", [b"ISO IR 100", b"ISO_IR 6", b"ISO 2022 IR 87", b"LATIN"])
def test_a_wrongly_declared_character_set_is_not_passed_on(declared, tmp_path):
    made = study([]).failed()
    put(made.images[0], "SpecificCharacterSet", declared)
    (report,) = made.results({ResultType.SR})
    assert report.PatientName == "Sphere^Test"
    assert errors(report, tmp_path) == []


@pytest.mark.parametrize("name", [*NAMES.values(), *OTHER_SCRIPTS.split(), "≥ × ³ … · µ"])
def test_no_character_of_a_name_is_drawn_as_a_box(name):
    source = pydicom.Dataset()
    source.PatientName = name
    shown = patient(source)[0]
    assert set(name) - set("^=") <= set(shown)
    for run, font in Style(26).runs(shown) + Style(26, weight=BOLD).runs(shown):
        box = bytes(font.getmask("\U0010fffd"))
        assert all(bytes(font.getmask(character)) not in (box, b"") for character in run.replace(" ", ""))


def test_the_name_is_on_every_page():
    def headers(name):
        made = study(
            THREE[:1],
            edit=lambda image: image.update({"SpecificCharacterSet": "ISO_IR 192", "PatientName": name}),
        )
        return np.array(
            [each.pixel_array[:60] for each in of_kind(made.results({ResultType.SC}), ResultType.SC)]
        )

    assert (headers("山田") != headers("홍길")).any(axis=(1, 2, 3)).tolist() == [True, True]
