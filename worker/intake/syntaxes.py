"""The transfer syntaxes whose pixels can be decoded. Importing this loads no codec."""

from pydicom import uid

# In order of preference: a sender that offers several is never asked to compress, least of all with loss.
DECODABLE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)

# JPEG 2000 can be exact under these UIDs too, but a sender that knows so has a lossless UID to say it with.
LOSSY = DECODABLE[DECODABLE.index(uid.JPEGLSNearLossless) :]
