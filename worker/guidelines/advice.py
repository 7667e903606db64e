"""What a guideline says about a study and about each of its nodules."""

from dataclasses import dataclass

from worker.protocol.options import Guideline


@dataclass(frozen=True)
class RiskRange:
    """The Brock model's chance of cancer, 0 to 1, over every value of the inputs named in `unknown`."""

    low: float
    high: float
    unknown: tuple[str, ...] = ()

    def __str__(self) -> str:
        low, high = (f"{100 * risk:.1f}" for risk in (self.low, self.high))
        return f"{low} %" if low == high else f"{low} to {high} %"


@dataclass(frozen=True)
class NoduleAdvice:
    """`action` begins "If confirmed". `counted` is false for a mark too uncertain to bear on the study."""

    number: int
    category: str
    rule: str
    action: str
    counted: bool
    brock: RiskRange | None = None


@dataclass(frozen=True)
class Advice:
    """`category` is short ("4A", "Single solid, 6-8 mm"), or None where the guideline gives none.

    `action` is always a sentence to show. `rule` is the rule that fired and `driver` the number of the
    nodule that fired it. `applies` is false where the patient's age, or a mass, lies outside the guideline.
    `caveats` belong beside the action; `scope` says whom the guideline is for. `nodules` follows the order
    of the findings.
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
