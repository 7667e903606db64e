"""What the words in a header suggest. Free text is often wrong, so it never decides alone."""

import re
from enum import IntEnum

from worker.intake.header import Frame, ImageHeader


class Spectral(IntEnum):
    """How far a multi-energy reconstruction departs from conventional CT numbers, least first."""

    CONVENTIONAL = 0
    MONOENERGETIC_NEAR_70_KEV = 1
    MONOENERGETIC = 2
    MATERIAL_REMOVED = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FAR_FROM_LUNG = _words(
    "HEAD BRAIN SKULL FACE FACIAL SINUS SINUSES ORBIT ORBITS IAC JAW MANDIBLE MAXILLA DENTAL TMJ "
    "KOPF SCHAEDEL CRANE CRANEO CRANIO HAND WRIST FINGER FOOT ANKLE KNEE TOE"
)
_NEAR_LUNG = re.compile(
    r"CHEST|THORA|TORA[XC]|LUNG|PULMO|POUMON|HRCT|NECK|SPINE|CAROTID|AORT|HEART|CARDI|SHOULDER|ABD|BODY|\bCAP\b"
)
_CHEST = re.compile(
    r"CHEST|THORA|TORA[XC]|LUNG|PULMO|POUMON|HRCT|(?<![A-Z])(N?\W?[CT]\W?A\W?P|CTPA|WB|TORSO)(?![A-Z])"
    r"|(WHOLE|TOTAL|FULL)[\W_]?BODY|GANZK|(SKULL|VERTEX|EYES?|HEAD).*(THIGH|KNEE|TOE|FEET)"
)
_OTHER_REGION = re.compile(
    r"ABD|PELV|BECKEN|NECK|SPINE|CAROTID|HEART|CARDIAC|CORONARY|SHOULDER|\bHIP\b|\bKUB\b"
)
_REFORMAT = _words("COR CORONAL SAG SAGITTAL SCOUT TOPOGRAM LOCALIZER SURVIEW")
_EXPIRATION = re.compile(r"(?<![A-Z])(EXS?P|E[XS]S?PIR[A-Z]*|EXHAL[A-Z]*|AUSATM[A-Z]*)(?![A-Z])")
_DELAYED = _words("DELAY DELAYED LATE")
_PROJECTION = _words("MIP MIPS MINIP MINIPS MNIP MAXIP MAXIMUM MINIMUM PROJECTION VR VRT SSD")
_SPLIT_PROJECTION = re.compile(
    r"(?<![A-Z])(MIN|MAX)[ _-](IP|INT[A-Z]*)(?![A-Z])|(THIN|THICK|SLAB|AX)M(IN)?IP"
)
_NOT_ATTENUATION = _words("PERFUSION RCBF RCBV MTT IODINE SPECIFIC FRACTIONAL ATOMIC ELECTRON SUBTRACTION")
# The standard's other rescale types, and vendors' spellings. Any other text is left to the pixels to judge.
_OTHER_UNITS = _words("OD MGML MG UG ML CC Z ZEFF EFF ED EDW PCT PERCENT SUV BQML")
_MATERIAL_REMOVED = re.compile(
    r"(?<![A-Z])(VNC[A-Z]?|VUE|VNI|MAT.(REMOVED|MODIFIED)|HU.MOD|VIRTUAL.?(NON|UN|NAT)[A-Z]*"
    r"|(BONE|CALCIUM|VESSELS?|IODINE).?(REMOV|SUPP)[A-Z]*)(?![A-Z])"
)
_MONOENERGETIC = _words("VMI MONO MONOE MONOENERGETIC KEV")
_KEV = re.compile(r"([0-9]{2,3})(?:\.0)? ?KEV")
_CONVENTIONAL_KEV = (60, 80)  # where CT numbers are close to those at 120 kV

# GE, Philips and Canon name their sharpest kernels; Siemens numbers them, from 60 up.
_VERY_SHARP = re.compile(r"(BONE|LUNG|EDGE).*|[DEL]|Y[A-F]|FC(3|5|8)\d.*|[A-Z]{1,2}[6-9]\d.*")


def _split(*texts: str) -> set[str]:
    return set(re.findall(r"[A-Z]+", " ".join(texts).upper()))


def _all_labels(header: ImageHeader) -> str:
    return " ".join([header.body_part, header.study_description, header.series_description, header.protocol])


def names_lung_region(header: ImageHeader) -> bool:
    """Tell whether any label names the chest, or a region whose scan shows some lung."""
    labels = _all_labels(header)
    return _NEAR_LUNG.search(labels.upper()) is not None or names_chest(labels)


def names_head_or_limb(header: ImageHeader) -> bool:
    """Tell whether the body part, or failing that any label, names the head or a limb."""
    return bool(_split(header.body_part or _all_labels(header)) & _FAR_FROM_LUNG)


def names_chest(text: str) -> bool:
    """Tell whether a description names the chest, or a range that includes it."""
    return _CHEST.search(text.upper()) is not None


def names_other_region(text: str) -> bool:
    """Tell whether a description names another part of the body and not the chest."""
    other = _OTHER_REGION.search(text.upper()) or _split(text) & _FAR_FROM_LUNG
    return bool(other) and not names_chest(text)


def names_reformat(description: str) -> bool:
    """Tell whether a description names a coronal or sagittal reformat, a localizer or a projection."""
    return bool(_split(description) & _REFORMAT) or names_projection(description)


def names_later_phase(description: str) -> bool:
    """Tell whether a description names an expiratory or delayed acquisition."""
    return names_expiration(description) or bool(_split(description) & _DELAYED)


def names_expiration(description: str) -> bool:
    """Tell whether a description names an acquisition in expiration."""
    return _EXPIRATION.search(description.upper()) is not None


def names_projection(*texts: str) -> bool:
    """Tell whether any of the texts names a projection, such as a MIP or a MinIP."""
    return bool(_split(*texts) & _PROJECTION or _SPLIT_PROJECTION.search(" ".join(texts).upper()))


def holds_attenuation(image_type: tuple[str, ...], rescale_type: str) -> bool:
    """Tell whether an image holds CT numbers, unlike the maps of perfusion and dual-energy software."""
    return not (_split(rescale_type) & _OTHER_UNITS or _split(*image_type) & _NOT_ATTENUATION)


def spectral_kind(header: ImageHeader, frame: Frame) -> Spectral:
    """Classify a multi-energy reconstruction by its image type, rescale type, energy and description."""
    labels = " ".join([*frame.image_type, frame.rescale_type, header.series_description]).upper()
    if _MATERIAL_REMOVED.search(labels):
        return Spectral.MATERIAL_REMOVED
    kev = header.energy_kev or (int(stated[1]) if (stated := _KEV.search(labels)) else None)
    if kev and _CONVENTIONAL_KEV[0] <= kev <= _CONVENTIONAL_KEV[1]:
        return Spectral.MONOENERGETIC_NEAR_70_KEV
    return Spectral.MONOENERGETIC if kev or _split(labels) & _MONOENERGETIC else Spectral.CONVENTIONAL


def is_very_sharp(kernel: str) -> bool:
    """Tell whether a Convolution Kernel is one of the noisy ones meant for bone or lung detail."""
    return _VERY_SHARP.fullmatch(kernel.upper()) is not None
