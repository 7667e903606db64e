"""What a guideline says about a study and about each of its nodules."""

from dataclasses import dataclass
from enum import IntEnum

from worker.protocol.options import Guideline


class Priority(IntEnum):
    """How soon a study needs attention, whatever its guideline."""

    ROUTINE = 0
    FOLLOW_UP = 1
    OPACITY = 2
    WORK_UP = 3
    MASS = 4


@dataclass(frozen=True)
class RiskRange:
    """The Brock model's probability of cancer, from 0 to 1.

    `estimate` is the figure to show. It rests on `assumptions`, which are phrases such as "no emphysema".
    `low` and `high` span every value of the inputs named in `unknown`.
    """

    low: float
    high: float
    unknown: tuple[str, ...] = ()
    estimate: float = 0.0
    assumptions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{100 * self.estimate:.1f} %"


@dataclass(frozen=True)
class Alternative:
    """The advice that holds if the reader decides otherwise.

    `action` is a whole sentence that states its condition ("If nodule 1 is rejected: ...").
    """

    category: str | None
    action: str


@dataclass(frozen=True)
class NoduleAdvice:
    """What the guideline says about one nodule.

    `action` begins "If confirmed" until it is. `counted` is false for a mark too uncertain to bear on the
    study. `options` are the downgrades and upgrades that the nodule's form lets the reader make.
    """

    number: int
    category: str
    rule: str
    action: str
    counted: bool
    brock: RiskRange | None = None
    options: tuple[Alternative, ...] = ()


@dataclass(frozen=True)
class Advice:
    """What the guideline says about a study.

    `category` is short ("4A", "Single solid, 6-8 mm"), or None where the guideline gives none.

    `action` is always a sentence to show. `rule` is the rule that fired and `driver` the number of the
    nodule that fired it. `applies` is false where the patient's age, or a mass, lies outside the guideline.
    `caveats` belong beside the action; `scope` says whom the guideline is for. `nodules` follows the order
    of the findings. `reason` is a sentence on why this guideline was applied. `if_rejected` is the advice
    without the mark or the opacity that sets it. `urgency` orders the advice of one guideline, and
    `priority` that of all. `modifier` is Lung-RADS's S.
    """

    guideline: Guideline
    applies: bool
    category: str | None
    rule: str
    action: str
    driver: int | None = None
    scope: str = ""
    caveats: tuple[str, ...] = ()
    nodules: tuple[NoduleAdvice, ...] = ()
    reason: str = ""
    if_rejected: Alternative | None = None
    urgency: int = 0
    priority: Priority = Priority.ROUTINE
    modifier: str | None = None
