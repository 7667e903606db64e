import io

import pytest
from pydicom import dcmread

from tests.malformed import ITEM, element, nested, sequence, slice_with
from tests.needs import real_data
from worker.protocol import dicom_file
from worker.protocol.dicom_file import MAX_DEPTH, OverLimit, read_header, read_object

PADDING = element(0x0041_1000, bytes(1 << 16))  # makes a header one that is metered
EMPTY = element(0x0041_1001)


def read(elements):
    return read_header(io.BytesIO(slice_with(elements)))


@pytest.mark.parametrize("padding", [b"", PADDING], ids=["small", "large"])
@pytest.mark.parametrize("lengths", [(True,), (False,), (True, False), (False, False, True)])
@pytest.mark.parametrize("item_tag", [ITEM, 0x0001_0001], ids=["items", "wrong item tags"])
def test_nesting_is_refused_past_the_stated_depth_however_it_is_encoded(padding, lengths, item_tag):
    assert read(nested(MAX_DEPTH, lengths, item_tag) + padding).pixel_offset
    for depth in MAX_DEPTH + 1, 1000:
        with pytest.raises(OverLimit, match="nested deeper than the limit of 32"):
            read(nested(depth, lengths, item_tag) + padding)


def test_two_million_empty_elements_are_refused_after_reading_a_few():
    file = io.BytesIO(slice_with(EMPTY * 1_900_000))
    with pytest.raises(OverLimit, match="20,000 top-level elements"):
        read_header(file)
    assert file.tell() < 200_000


@pytest.mark.parametrize("defined", [True, False])
@pytest.mark.parametrize(
    ("limit", "content", "said"),
    [
        ("MAX_ELEMENTS", lambda count: EMPTY * count, "elements"),
        ("MAX_ITEMS", lambda count: element(0x0008_1140, bytes(8) * count), "sequence items"),
        ("MAX_VALUES", lambda count: element(0x0020_0032, b"1\\" * count), "values"),
        ("MAX_VALUES", lambda count: element(0x0028_0010, b"\1\0" * count), "values"),
    ],
    ids=["elements", "items", "texts", "numbers"],
)
def test_what_hides_in_a_sequence_is_counted_once(monkeypatch, defined, limit, content, said):
    monkeypatch.setattr(dicom_file, limit, 1000)
    assert read(sequence(content(940), defined) + PADDING).pixel_offset
    with pytest.raises(OverLimit, match=said):
        read(sequence(content(1010), defined) + PADDING)


def test_a_contour_may_have_any_number_of_points():
    assert read(sequence(element(0x3006_0050, b"1\\" * 600_000))).pixel_offset


def test_a_character_set_of_a_million_values_is_not_looked_up():
    with pytest.raises(OverLimit, match="Character Set"):
        read(sequence(element(0x0008_0005, b"x\\" * 1_000_000), defined=False))


def test_a_large_document_is_read_as_far_as_the_limit():
    file = io.BytesIO(slice_with(element(0x0042_0011, bytes(17 << 20))))
    header = read_header(file)
    assert (header.is_partial, header.dataset.Modality, header.pixel_offset) == (True, "CT", None)
    with pytest.raises(OverLimit, match="header is larger than the limit of 16 MB"):
        read_object(file)


def test_what_follows_the_pixels_is_not_parsed():
    assert len(read_object(io.BytesIO(slice_with(b"") + nested(1000, (False,)))).PixelData) == 1024


def test_real_files_are_read_as_pydicom_reads_them():
    paths = [path for path in real_data("odd/syntaxes").iterdir() if path.is_file()]
    for path in [*paths, next(real_data("odd/enhanced-ct-head").rglob("*.dcm"))]:
        expected = dcmread(path)
        del expected[0x7FE0_0011:]
        with path.open("rb") as file:
            found = read_object(file)
        assert found == expected
        assert found.file_meta.TransferSyntaxUID == expected.file_meta.TransferSyntaxUID
