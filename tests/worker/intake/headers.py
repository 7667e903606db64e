"""Headers without files, and datasets in the forms that scanners and archives give them."""

import copy
import itertools

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from worker.intake.header import Frame, ImageHeader
from worker.intake.scan import load_scan
from worker.intake.selection import select_series

AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
CORONAL = (1.0, 0.0, 0.0, 0.0, 0.0, -1.0)
_uids = itertools.count(1)


def series(number=2, *, thickness=1.0, step=None, length=300, start=0.0, first=1, heights=None, **facts):
    """One header for each slice. `facts` are fields of `ImageHeader` or `Frame`, or `width` and `corner`."""
    heights = np.arange(start, start + length + 1e-6, step or thickness) if heights is None else heights
    width, corner = facts.pop("width", 350), facts.pop("corner", (-175.0, -175.0))
    facts = {
        "series_uid": f"1.2.{number}",
        "study_uid": "1.1",
        "sop_class_uid": uid.CTImageStorage,
        "modality": "CT",
        "patient_id": "P1",
        "image_type": ("ORIGINAL", "PRIMARY", "AXIAL"),
        "series_number": number,
        "rows": 512,
        "columns": 512,
        "orientation": AXIAL,
        "spacing_mm": (width / 512,) * 2,
        "thickness_mm": thickness,
    } | facts

    def fields(kind):
        return {name: value for name, value in facts.items() if name in kind.__dataclass_fields__}

    return [
        ImageHeader(
            sop_uid=f"1.3.{next(_uids)}",
            instance_number=first + index,
            frames=(Frame(1, (*corner, float(z)), **fields(Frame)),),
            **fields(ImageHeader),
        )
        for index, z in enumerate(heights)
    ]


def uids(headers):
    return {header.sop_uid for header in headers}


def loaded(images):
    choice = select_series(map(ImageHeader.from_dataset, images))
    assert choice.stacks, choice.reasons
    return load_scan(choice.stacks[0], images)


def stored(image):
    return np.frombuffer(image.PixelData, "<i2").reshape(image.Rows, image.Columns)


def as_jpeg(image, syntax):
    image, pixels = copy.deepcopy(image), stored(image)
    if syntax == uid.JPEGLosslessSV1:
        frame = imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16)
    elif syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(pixels.view("u2"))
    elif syntax == uid.JPEG2000Lossless:
        frame = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True)
    else:
        frame = imagecodecs.htj2k_encode(pixels, reversible=True)
    image.add_new("PixelData", "OB", encapsulate([bytes(frame)]))
    image["PixelData"].is_undefined_length = True
    image.file_meta.TransferSyntaxUID = syntax
    return image


def enhanced(images):
    """The images as the frames of one Enhanced CT object."""
    groups = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    }

    def functional_groups(image, names):
        result = Dataset()
        for name in names:
            item = Dataset()
            item.update({keyword: image[keyword].value for keyword in groups[name]})
            setattr(result, name, [item])
        return result

    whole = copy.deepcopy(images[0])
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = uid.EnhancedCTImageStorage
    whole.NumberOfFrames = len(images)
    whole.PerFrameFunctionalGroupsSequence = [functional_groups(image, list(groups)[:2]) for image in images]
    whole.SharedFunctionalGroupsSequence = [functional_groups(images[0], list(groups)[2:])]
    whole.PixelData = b"".join(image.PixelData for image in images)
    for keyword in itertools.chain(*groups.values()):
        delattr(whole, keyword)
    return whole


def turned(volume, flips=(), transposed=False):
    """The same patient on a grid with the given axes reversed, as feet-first and prone scans have it."""
    voxels, affine = volume.voxels, volume.affine.copy()
    for axis in flips:
        voxels = np.flip(voxels, axis)
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    if transposed:
        voxels, affine = voxels.swapaxes(1, 2), affine[:, [0, 2, 1, 3]]
    return type(volume)(voxels, affine)


def save(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        image.save_as(folder / f"{index:04}.dcm", enforce_file_format=True)
    return folder
