"""What the words in a header suggest. Free text is often wrong, so it never decides alone."""

import re

from worker.intake.header import ImageHeader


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
_LATER_PHASE = re.compile(r"(?<![A-Z])(EXP|EXS?PIR[A-Z]*|EXHAL[A-Z]*|DELAY|DELAYED|LATE)(?![A-Z])")
_PROJECTION = _words("MIP MINIP MAXIMUM MINIMUM PROJECTION VR VRT SSD")
_NOT_ATTENUATION = _words("PERFUSION RCBF RCBV MTT IODINE SPECIFIC FRACTIONAL ATOMIC ELECTRON SUBTRACTION")
_ATTENUATION_UNITS = ("", "HU", "US", "HU_MOD", "HOUNSFIELD UNITS", "HOUNSFIELD")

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
    return bool(_split(description) & (_REFORMAT | _PROJECTION))


def names_later_phase(description: str) -> bool:
    """Tell whether a description names an expiratory or delayed acquisition."""
    return _LATER_PHASE.search(description.upper()) is not None


def names_projection(*texts: str) -> bool:
    """Tell whether any of the texts names a projection, such as a MIP or a MinIP."""
    return bool(_split(*texts) & _PROJECTION)


def holds_attenuation(image_type: tuple[str, ...], rescale_type: str) -> bool:
    """Tell whether an image holds CT numbers, unlike the maps of perfusion and dual-energy software."""
    return rescale_type in _ATTENUATION_UNITS and not _split(*image_type) & _NOT_ATTENUATION


def is_very_sharp(kernel: str) -> bool:
    """Tell whether a Convolution Kernel is one of the noisy ones meant for bone or lung detail."""
    return _VERY_SHARP.fullmatch(kernel.upper()) is not None
