"""What the rules read, and what they answer."""

from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple, Self

from worker.cad.nodule import Certainty, Nodule, Texture

ALWAYS_COUNTED_MM = 8.0  # from here every guideline asks for an early scan or a work-up


@dataclass(frozen=True)
class Lesion:
    """Sizes are unrounded. `benign_calcification` is complete, central, popcorn or concentric.

    `typical_lymph_node` is smooth, and oval, lentiform or triangular, on the pleura or a fissure. Nothing
    measures that here, so it is only ever a radiologist's finding.
    """

    texture: Texture
    long_mm: float
    short_mm: float
    volume_mm3: float = 0.0
    solid_part_mm: float = 0.0
    benign_calcification: bool = False
    typical_lymph_node: bool = False

    @classmethod
    def of(cls, nodule: Nodule) -> Self:
        """A mass is never cleared by calcification, nor is a nodule that is not solid."""
        sizes, character = nodule.measurements, nodule.character
        return cls(
            texture=character.texture,
            long_mm=sizes.long_axis.length_mm,
            short_mm=sizes.short_axis.length_mm,
            volume_mm3=sizes.volume_mm3,
            solid_part_mm=character.solid_part_mm,
            benign_calcification=character.calcified
            and character.texture is Texture.SOLID
            and not nodule.is_mass,
        )

    @property
    def mean_mm(self) -> float:
        return (self.long_mm + self.short_mm) / 2


class Ruling(NamedTuple):
    """`urgency` orders the rulings of one guideline. `action` is a clause."""

    urgency: int
    category: str
    rule: str
    action: str


def is_counted(nodule: Nodule) -> bool:
    """Tell whether a mark bears on the study's category: it is likely, or too large to leave out."""
    longest_mm = rounded(nodule.measurements.longest_diameter_mm, 1)
    return nodule.certainty is Certainty.LIKELY or longest_mm >= ALWAYS_COUNTED_MM


def rounded(value: float, decimals: int = 0) -> float:
    """Halves go up, as a reader rounds them; Python's `round` would put 8.5 mm in the band below."""
    return float(Decimal(f"{value:.9f}").quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))
