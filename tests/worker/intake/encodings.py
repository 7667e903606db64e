"""Ways to write the same CT numbers again. Each function changes an image in place."""

import io

import imagecodecs
import numpy as np
from pydicom import dcmread, dcmwrite, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
]


def to_bytes(image):
    if isinstance(image, bytes):
        return image
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    dcmwrite(file := io.BytesIO(), image, enforce_file_format=True)
    return file.getvalue()


def parsed(files):
    return [dcmread(io.BytesIO(file)) for file in files]


def put(image, keyword, value):
    """As bytes from a file, which pydicom has yet to parse."""
    value += b" " * (len(value) % 2)
    image[keyword] = RawDataElement(Tag(keyword), dictionary_VR(keyword), len(value), value, 0, False, True)


def values(image):
    """Of an uncompressed image, by plain arithmetic."""
    stored = np.frombuffer(image.PixelData, "<i2" if image.PixelRepresentation else "<u2")
    hu = stored.reshape(image.Rows, image.Columns) * float(image.RescaleSlope) + float(image.RescaleIntercept)
    return np.rint(hu).clip(-1024, 3071).astype(int)


def store(image, hu, *, signed=True, bits=16, intercept=0, slope=1):
    stored = np.rint((hu - intercept) / slope).astype(int)
    image.pop("PixelPaddingValue", None)
    image.update({"PixelRepresentation": int(signed), "BitsStored": bits, "HighBit": bits - 1})
    image.update({"RescaleIntercept": intercept, "RescaleSlope": slope})
    image.Rows, image.Columns = stored.shape
    image.add_new("PixelData", "OW", stored.astype("<i2" if signed else "<u2").tobytes())


def transcode(image, syntax):
    shape, bits = (image.Rows, image.Columns), image.BitsStored
    stored = np.frombuffer(image.PixelData, "<i2" if image.PixelRepresentation else "<u2").reshape(shape)
    bare_bits = stored.view("u2") & ((1 << bits) - 1)  # JPEG knows no sign
    encoders = {
        uid.JPEGLosslessSV1: lambda: imagecodecs.jpeg8_encode(bare_bits, lossless=True, bitspersample=bits),
        uid.JPEGLSLossless: lambda: imagecodecs.jpegls_encode(bare_bits),
        uid.JPEGLSNearLossless: lambda: imagecodecs.jpegls_encode(bare_bits, level=2),
        uid.JPEGExtended12Bit: lambda: imagecodecs.jpeg8_encode(bare_bits, level=60, bitspersample=12),
        uid.JPEG2000Lossless: lambda: imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True),
        uid.HTJ2KLossless: lambda: imagecodecs.htj2k_encode(stored, reversible=True),
    }
    if syntax in encoders:
        image.add_new("PixelData", "OB", encapsulate([bytes(encoders[syntax]())]))
        image["PixelData"].is_undefined_length = True
    elif syntax == uid.RLELossless:
        image.compress(syntax, generate_instance_uid=False)
    elif syntax == uid.ExplicitVRBigEndian:
        image.PixelData = stored.byteswap().tobytes()
    image.file_meta.TransferSyntaxUID = syntax
