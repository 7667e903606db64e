"""A pydicom plugin that decodes the JPEG family with imagecodecs.

pydicom's first choice, GDCM, is slower, and aborts the whole process on some damaged frames.
"""

import io
import threading
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_PLUGIN = "pulmonode"
_END_OF_IMAGE = b"\xff\xd9"
_adding = threading.Lock()


def plugin(syntax: uid.UID) -> str:
    """Register this plugin for a transfer syntax, and return the name to give as `decoding_plugin`."""
    with _adding:
        if _PLUGIN not in (decoder := get_decoder(syntax)).available_plugins:
            decoder.add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return _PLUGIN


def is_available(syntax: str) -> bool:
    """Tell whether this plugin decodes a transfer syntax, as pydicom's plugin interface asks."""
    return syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytearray:
    """Decode one JPEG, JPEG-LS or JPEG 2000 frame, as pydicom's plugin interface asks."""
    # Left to the codecs, a truncated frame is filled with grey or never finishes.
    if _END_OF_IMAGE not in encoded[-1024:]:
        raise ValueError("the frame is truncated")
    shape = runner.rows, runner.columns
    room: Any = bytearray(4 * runner.rows * runner.columns)  # a frame that claims more is refused unread
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

        if Jpeg2KImageFile(io.BytesIO(encoded)).size != shape[::-1]:  # this codec decodes before it looks
            raise ValueError("the frame's size is not that in the header")
        pixels = imagecodecs.jpeg2k_decode(encoded, out=room)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(encoded, out=room)
        if runner.pixel_representation and (unused := 8 * pixels.itemsize - runner.bits_stored) > 0:
            # DCMTK packs signed 12-bit pixels as 16, and pydicom then looks for the sign in the wrong bit.
            pixels = (pixels.view(f"i{pixels.itemsize}") << unused) >> unused
    else:
        pixels = imagecodecs.jpeg8_decode(encoded, out=room)
    if pixels.shape != shape:
        raise ValueError("the frame's size is not that in the header")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return bytearray(pixels)  # pydicom corrects the sign in place
