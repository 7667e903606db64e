import io
import random

import pytest
from pydicom import Dataset
from pydicom.filereader import read_dataset

from tests.worker.intake.encodings import put
from worker.intake.attributes import numbers, text_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("keyword", ["ImageType", "StudyDate", "PatientID", "AccessionNumber", "SOPClassUID"])
def test_raw_text_reads_as_it_does_once_pydicom_has_converted_it(keyword):
    chance = random.Random(keyword)
    for _ in range(300):
        image = Dataset()
        put(image, keyword, bytes(chance.choices(b"aB1. \\\\\0\t^\xe9", k=chance.randrange(7))))
        raw = text_of(image, keyword)
        image.get(keyword)
        assert raw == text_of(image, keyword)


@pytest.mark.parametrize(
    ("encoded", "implicit", "little"),
    [(b"\x28\0\x10\0\2\0\0\0\1\2", True, True), (b"\0\x28\0\x10US\0\2\2\1", False, False)],
)
def test_a_raw_number_is_read_in_its_byte_order(encoded, implicit, little):
    assert numbers(read_dataset(io.BytesIO(encoded), implicit, little), "Rows", 1) == (513,)
