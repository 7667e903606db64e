"""The words, roundings and colours that every form of a result uses for one nodule, mass or opacity."""

from collections.abc import Sequence

from worker.cad.nodule import (
    LIKELY,
    Certainty,
    Change,
    Form,
    Lobe,
    Nodule,
    Opacity,
    OpacityKind,
    Side,
    Texture,
)
from worker.intake.scan import Scan
from worker.results.placement import image_number, key_image, series_number

DEGREES = (
    "highly unlikely",
    "moderately unlikely",
    "indeterminate",
    "moderately suspicious",
    "highly suspicious",
)
FORMS = {
    Form.PERIFISSURAL_NODE: "typical of a perifissural lymph node",
    Form.JUXTAPLEURAL_NODE: "typical of a juxtapleural lymph node",
    Form.CAVITY: "cavitating",
    Form.FAT: "containing fat",
    Form.SPICULATION: "spiculated",
}
OPACITY_KINDS = {
    OpacityKind.EFFUSION: "pleural effusion",
    OpacityKind.CONSOLIDATION: "consolidation or collapse",
    OpacityKind.INDETERMINATE: "indeterminate opacity",
}
_LEVELS = {Lobe.RUL: "upper", Lobe.RML: "middle", Lobe.RLL: "lower", Lobe.LUL: "upper", Lobe.LLL: "lower"}

OPACITY_COLOUR = (255, 92, 92)
# Light enough to carry a dark number and to show on lung, and as far apart as ten colours get.
_COLOURS = (
    (255, 122, 69),
    (56, 199, 255),
    (255, 219, 77),
    (240, 119, 255),
    (94, 227, 128),
    (143, 150, 255),
    (255, 133, 168),
    (64, 232, 210),
    (197, 232, 74),
    (222, 178, 135),
)


def colour(number: int) -> tuple[int, int, int]:
    """Return the colour of the nodule with this number."""
    return _COLOURS[(number - 1) % len(_COLOURS)]


def is_possible(nodule: Nodule) -> bool:
    """Tell whether a mark is less likely a nodule than not, and so is drawn dashed."""
    return nodule.certainty is Certainty.POSSIBLE


def noun(nodule: Nodule) -> str:
    """Say "mass" or "nodule"."""
    return "mass" if nodule.is_mass else "nodule"


def identifier(nodule: Nodule) -> str:
    """Identify a mark whatever its certainty, as in "Mass 1" or "Nodule 2"."""
    return f"{noun(nodule).capitalize()} {nodule.number}"


def name(nodule: Nodule) -> str:
    """Name a mark for a reader, as in "Mass 1" or "Possible nodule 2"."""
    return f"Possible {identifier(nodule).lower()}" if is_possible(nodule) else identifier(nodule)


def location(lesion: Nodule | Opacity) -> str:
    """Name the lobe, both lobes if unsure, or else the lung, as in "right upper or middle lobe"."""
    side, lobes = _side_and_lobes(lesion)
    if isinstance(lesion, Opacity) and lesion.kind is OpacityKind.EFFUSION:
        return f"{side} hemithorax"
    return f"{side} {' or '.join(_LEVELS[lobe] for lobe in lobes)} lobe" if lobes else f"{side} lung"


def short_location(lesion: Nodule | Opacity) -> str:
    """Abbreviate the `location`, as in "RUL or RML"."""
    return " or ".join(_side_and_lobes(lesion)[1]) or location(lesion)


def _side_and_lobes(lesion: Nodule | Opacity) -> tuple[Side, Sequence[Lobe]]:
    place = lesion if isinstance(lesion, Opacity) else lesion.location
    return place.side, [lobe for lobe in Lobe if lobe in place.lobes]


def appearance(nodule: Nodule) -> str:
    """Describe a nodule's texture and calcification."""
    character = nodule.character
    text = f"{character.texture.capitalize()} mass" if nodule.is_mass else character.texture.capitalize()
    return f"{text}, calcified" if character.calcified else text


def subtitle(nodule: Nodule) -> str:
    """Give what follows a nodule's name above its pictures: its lobe, texture and form."""
    looks = ", ".join([appearance(nodule), *(FORMS[form] for form in nodule.character.form)])
    return f"{location(nodule).capitalize()}  ·  {looks}"


def axes(nodule: Nodule) -> str:
    """Give a nodule's long and short axes, in mm."""
    return f"{nodule.size.long_axis_mm:.1f} × {nodule.size.short_axis_mm:.1f}"


def label(nodule: Nodule) -> str:
    """Describe a nodule briefly enough to stand beside it on an image."""
    return f"{name(nodule)}: {summary(nodule)}"


def summary(nodule: Nodule) -> str:
    """Give a nodule's place, texture, size and change, as in "RUL, solid, 6.2 mm, new"."""
    size = nodule.size
    looks = f"{size.texture}, {size.mean_diameter_mm:.1f} mm"
    if nodule.is_mass:
        looks = f"{size.texture} mass, {size.long_axis_mm:.0f} x {size.short_axis_mm:.0f} mm"
    text = f"{short_location(nodule)}, {looks}"
    return f"{text}, {change(nodule)}" if nodule.change else text


def change(nodule: Nodule) -> str:
    """Name a nodule's change in words that stand alone."""
    return (
        "change indeterminate" if nodule.change is Change.INDETERMINATE else nodule.change or "not compared"
    )


def confidence_percent(nodule: Nodule) -> int:
    """Round the probability that a mark is a nodule. None is certain, and no possible one reaches 50 %."""
    return min(round(100 * nodule.confidence), round(100 * LIKELY) - 1 if is_possible(nodule) else 99)


def confidence(nodule: Nodule) -> str:
    """Give a mark's certainty and confidence, as in "Possible, 32 %"."""
    return f"{nodule.certainty.capitalize()}, {confidence_percent(nodule)} %"


def reading(nodule: Nodule) -> str:
    """Say what a reader did with a confirmed nodule, as in "Added, corrected"."""
    said = nodule.confirmation
    words = "Added" if said and said.is_added else "Confirmed"
    return f"{words}, corrected" if said and said.corrected else words


def suspicion(nodule: Nodule) -> str:
    """Give the predicted radiologists' suspicion."""
    return f"{nodule.character.suspicion:.1f} of 5"


def degrees(nodule: Nodule) -> str:
    """List the chance of each degree of suspicion."""
    chances = zip(DEGREES, nodule.character.suspicion_degrees, strict=True)
    return ", ".join(f"{degree} {100 * chance:.0f} %" for degree, chance in chances)


def attenuation_hu(nodule: Nodule) -> int:
    """Give the attenuation to show: that of the core, where it is known, as the rim is partly lung."""
    measured = nodule.measurements
    return round(measured.mean_hu if measured.core_hu is None else measured.core_hu)


def image(lesion: Nodule | Opacity, scan: Scan) -> str:
    """Give the number of a lesion's key image, or its z position if the images are not numbered.

    Where the scan is joined from several series, the number comes with its series.
    """
    source = key_image(scan, lesion)
    number = image_number(source)
    center_mm = lesion.center_mm if isinstance(lesion, Opacity) else lesion.measurements.center_mm
    series = series_number(source) if scan.stack.other_series_uids else None
    if number is None or (scan.stack.other_series_uids and series is None):
        return f"z {center_mm[2]:.0f}"
    return str(number) if series is None else f"{number} of series {series}"


def facts(nodule: Nodule, scan: Scan) -> dict[str, str]:
    """List a nodule's measurements, by name, for the panel beside its pictures."""
    measured, size = nodule.measurements, nodule.size
    found = {"Axes": f"{axes(nodule)} mm", "Mean diameter": f"{size.mean_diameter_mm:.1f} mm"}
    if measured.longest_axis:
        found["Longest, in any plane"] = f"{measured.longest_diameter_mm:.1f} mm"
    if size.texture is Texture.PART_SOLID:
        found["Solid part"] = f"{size.solid_long_axis_mm:.1f} × {size.solid_short_axis_mm:.1f} mm"
    found |= {
        "Volume": f"{size.volume_mm3:.0f} mm³",
        "Attenuation": f"{attenuation_hu(nodule)} HU",
        "Calcified": "yes" if nodule.character.calcified else "no",
        "Touches the pleura": "yes" if nodule.location.touches_pleura else "no",
        "Image": image(nodule, scan),
    }
    if nodule.confirmation:
        return found | {"Reader": reading(nodule)}
    return found | {"Confidence": confidence(nodule), "Radiologists' suspicion": suspicion(nodule)}


def opacity_name(letter: str) -> str:
    """Name an opacity, as in "Opacity A"."""
    return f"Opacity {letter}"


def opacity_volume(opacity: Opacity) -> str:
    """Give an opacity's volume to two figures, as its mask is coarse."""
    return f"about {float(f'{opacity.volume_ml:.2g}'):g} ml"


def opacity_kind(opacity: Opacity) -> str:
    """Say what an opacity looks like, without claiming a diagnosis."""
    words = OPACITY_KINDS[opacity.kind]
    return (
        words if opacity.is_confirmed or opacity.kind is OpacityKind.INDETERMINATE else f"suspected {words}"
    )


def opacity_subtitle(opacity: Opacity) -> str:
    """Give what follows an opacity's name above its pictures."""
    return f"{location(opacity).capitalize()}  ·  {opacity_kind(opacity).capitalize()}"


def opacity_label(letter: str, opacity: Opacity) -> str:
    """Describe an opacity briefly enough to stand beside it on an image."""
    return f"{opacity_name(letter)}: {short_location(opacity)}, {opacity.kind}, {opacity_volume(opacity)}"


def opacity_facts(opacity: Opacity, scan: Scan) -> dict[str, str]:
    """List what is known of an opacity, by name, for the panel beside its pictures."""
    return {
        "Side": opacity.side,
        "Volume": opacity_volume(opacity),
        "Looks like": opacity.kind,
        "Image": image(opacity, scan),
    }
