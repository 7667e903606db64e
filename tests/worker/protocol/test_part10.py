import io

import numpy as np
import pytest
from pydicom import dcmwrite, uid
from pydicom.filereader import read_dataset

from dicom_node.demo.phantom import datasets
from worker.cad.volume import Volume
from worker.protocol.part10 import NotDicom, is_side_file, locate_dataset


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_the_data_set_is_found_however_much_of_the_file_header_is_missing(syntax):
    (image,) = datasets(Volume.upright(np.zeros((1, 4, 4), np.int16), (0, 0, 0), 1))
    image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(whole := io.BytesIO(), image, enforce_file_format=True)
    start = locate_dataset(whole)
    data = whole.getvalue()
    forms = [data, data[128:], data[132:], data[start.offset :], data[:132] + data[start.offset :]]
    for file in map(io.BytesIO, forms):
        found = locate_dataset(file)
        assert (found.syntax, found.is_part10) == (syntax, file.getvalue() == data)
        read = read_dataset(file, syntax.is_implicit_VR, syntax.is_little_endian)
        assert read.SOPInstanceUID == image.SOPInstanceUID


@pytest.mark.parametrize("content", [b"", b"hello" * 100, b"MZ" + bytes(4000), bytes(128) + b"DICM"])
def test_other_files_are_not_dicom(content):
    with pytest.raises(NotDicom):
        locate_dataset(io.BytesIO(content))


def test_side_files():
    assert all(map(is_side_file, ["cd/DICOMDIR", "__MACOSX/a/IM1", "a\\._IM1", ".DS_Store"]))
    assert not any(map(is_side_file, ["DICOM/IM1", "DICOMDIR/IM1", ".hidden/1.dcm", ""]))
