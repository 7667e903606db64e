"""What the rules read of a nodule, and what they answer."""

from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from enum import Enum
from typing import NamedTuple, Self

from worker.cad.measurement.growth import course_of, growth_references, is_settled
from worker.cad.nodule import Certainty, Change, Nodule, Observation, Size, Texture

ALWAYS_COUNTED_MM = 8.0  # from here every guideline asks for an early scan or a work-up
# In days, less the slack with which scans are booked.
THREE_MONTHS, SIX_MONTHS, ONE_YEAR = 75, 168, 335


class Benign(Enum):
    """A feature for which a guideline clears a nodule, with its category and the words for it."""

    CALCIFIED = "Calcified", "benign pattern of calcification"
    FAT = "Fat-containing", "contains fat"
    LYMPH_NODE = "Perifissural", "typical of a lymph node"

    def __init__(self, category: str, words: str) -> None:
        self.category, self.words = category, words


class Visit(NamedTuple):
    """A nodule in one scan, `days` before the current one.

    `change` is what was measured since. `category` is its Lung-RADS category in that scan's own result.
    """

    days: int
    size: Size
    change: Change = Change.STABLE
    category: str | None = None


@dataclass(frozen=True)
class Lesion:
    """A nodule with its course, unrounded.

    `visits` are the earlier scans that growth is judged against, oldest first. `is_settled` says that it has
    not grown since the first of them for as long as surveillance lasts; any scans before that one are
    `old_visits`. `is_new` says that a scan before all of these did not show the nodule.

    Of the `benign` features, only calcification holds without the reader's word.
    """

    size: Size
    visits: tuple[Visit, ...] = ()
    old_visits: tuple[Visit, ...] = ()
    is_new: bool = False
    is_settled: bool = False
    change: Change | None = None
    benign: Benign | None = None
    is_large: bool = False  # `ALWAYS_COUNTED_MM` or more in some plane, with no reader's word on its calcium

    @classmethod
    def of(cls, nodule: Nodule) -> Self:
        """Read a nodule. Calcification never clears a mass, a subsolid nodule or one that grows."""
        size, references = nodule.size, growth_references(nodule.observations)
        has_settled = bool(references) and is_settled(references[0])
        clears = size.texture is Texture.SOLID and not nodule.is_mass and nodule.change is not Change.GROWING
        course = tuple(_visit(each, each.size, size) for each in course_of(nodule.observations) if each.size)
        old = len(course) - len(references)
        benign, said = (
            Benign.CALCIFIED if nodule.character.calcified and clears else None,
            nodule.confirmation,
        )
        if said and (said.fat or said.lymph_node) and size.texture is Texture.SOLID and not nodule.is_mass:
            benign = Benign.FAT if said.fat else Benign.LYMPH_NODE
        return cls(
            size,
            visits=course[old:],
            old_visits=course[:old],
            is_new=any(not each.size for each in nodule.observations),
            is_settled=has_settled and nodule.change in (Change.STABLE, Change.SHRINKING),
            change=nodule.change,
            benign=benign,
            is_large=_is_large(nodule) and not (said and "calcified" in said.corrected),
        )

    @property
    def days_known(self) -> int:
        """For how long the nodule has been followed."""
        return self.visits[0].days if self.visits else 0

    @property
    def has_measured_growth(self) -> bool:
        """Whether it has grown beyond measurement error since any of the visits."""
        return any(visit.change is Change.GROWING for visit in self.visits)


class Ruling(NamedTuple):
    """What a guideline says of one nodule. `urgency` orders one guideline's rulings; `action` is a clause."""

    urgency: int
    category: str
    rule: str
    action: str


def most_urgent(*rulings: Ruling) -> Ruling:
    """Give the most urgent ruling, and among equals the first."""
    return max(rulings, key=lambda each: each.urgency)


def is_counted(nodule: Nodule) -> bool:
    """Tell whether a mark bears on the study's category: it is likely, or too large to leave out."""
    return nodule.certainty is Certainty.LIKELY or _is_large(nodule)


def rounded(value: float, decimals: int = 0) -> float:
    """Round with halves going up, as a reader does. Python's `round` would put 8.5 mm in the band below."""
    return float(Decimal(f"{value:.9f}").quantize(Decimal(10) ** -decimals, ROUND_HALF_UP))


def interval(days: int) -> str:
    """Word the time between two scans, to follow what happened in it."""
    return f"in {days} days" if days > 1 else "since the prior"


def _is_large(nodule: Nodule) -> bool:
    return rounded(nodule.measurements.longest_diameter_mm, 1) >= ALWAYS_COUNTED_MM


def _visit(observation: Observation, then: Size, now: Size) -> Visit:
    """Read an earlier scan. A predicted texture can flip, so another one counts only after a change."""
    if observation.change in (Change.STABLE, Change.SHRINKING) and then.texture is not now.texture:
        solid = then.long_axis_mm, then.short_axis_mm
        if now.texture is not Texture.SOLID:
            solid = now.solid_long_axis_mm, now.solid_short_axis_mm
        then = replace(then, texture=now.texture, solid_long_axis_mm=solid[0], solid_short_axis_mm=solid[1])
    # An unknown interval is too short to step down, and short enough for any growth to count.
    return Visit(observation.days or 0, then, observation.change, observation.category)
