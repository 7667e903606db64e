"""What readers have said of a nodule, in this study or in an earlier one."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Confirmation:
    """A reader's word that a nodule of this study is real, with what only a reader can tell of it.

    `mark` is its id in the review, and `corrected` names what the reader changed. `spiculated` is None unless
    the reader has said. `suspicious` is what Lung-RADS calls 4X.
    """

    mark: str
    is_added: bool = False
    corrected: tuple[str, ...] = ()
    lymph_node: bool = False
    fat: bool = False
    suspicious: bool = False
    spiculated: bool | None = None


@dataclass(frozen=True)
class EarlierVerdict:
    """A reader's verdict, signed on `day`, on the same lesion in an earlier study.

    The rest is the evidence that the reader had. It is handed on from scan to scan, so that slow growth of a
    rejected mark adds up.
    """

    is_confirmed: bool
    day: date
    confidence: float
    texture: str
    mean_diameter_mm: float
    solid_part_mm: float
    volume_mm3: float
