import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_node.demo.phantom import datasets
from tests.worker.intake.encodings import store, transcode
from tests.worker.intake.headers import enhanced
from worker.cad.volume import Volume
from worker.intake.pixels import hounsfield_frames

HU = np.random.default_rng(0).integers(-1024, 2000, (6, 32, 32), np.int16)


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.JPEGLosslessSV1, uid.JPEG2000Lossless]
)
@pytest.mark.parametrize("signed", [False, True])
def test_a_few_frames_are_decoded_without_those_before_them(syntax, signed):
    images = datasets(Volume(HU, np.eye(4)))
    for image, hu in zip(images, HU, strict=True):
        store(image, hu, signed=signed, bits=12, intercept=0 if signed else -1024)
    whole = enhanced(images)
    if syntax.is_encapsulated:
        for image in images:
            transcode(image, syntax)
        frames = [image.PixelData[20:] for image in images]  # past the offset table and the item's tag
        whole.PixelData, whole.file_meta.TransferSyntaxUID = encapsulate([b"no frame", *frames[1:]]), syntax
    else:  # the bits beyond those stored may hold anything
        whole.PixelData = (np.frombuffer(whole.PixelData, "<u2") ^ 0xA000).tobytes()
    found = dict(hounsfield_frames(whole, [5, 3]))
    assert list(found) == [3, 5] and np.array_equal(list(found.values()), HU[[2, 4]])
