"""What a reader has decided about each mark of a result, and who signed for it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from worker.cad.nodule import Nodule, Opacity
from worker.protocol.findings import Verdict


class Origin(StrEnum):
    """Where a mark of a review comes from."""

    CAD = "cad"
    REJECTED_EARLIER = "rejected-earlier"
    READER = "reader"

    @classmethod
    def of(cls, mark: str) -> "Origin":
        """Tell it by the mark's id."""
        return {"d": cls.REJECTED_EARLIER, "r": cls.READER}.get(mark[0], cls.CAD)


@dataclass(frozen=True)
class JudgedMark:
    """A mark as it was `measured`, and as the reader has `corrected` it, with the corrections' names."""

    id: str
    verdict: Verdict | None
    measured: Nodule
    corrected: Nodule
    corrections: tuple[str, ...]

    @property
    def origin(self) -> Origin:
        """Who marked it."""
        return Origin.of(self.id)

    @property
    def number(self) -> int | None:
        """Its number in the report, unless it is rejected."""
        return None if self.verdict is Verdict.REJECTED else self.corrected.number


@dataclass(frozen=True)
class JudgedOpacity:
    """An opacity with its verdict. `letter` names it in the report, unless it is rejected."""

    id: str
    verdict: Verdict | None
    letter: str | None
    measured: Opacity
    corrected: Opacity


@dataclass(frozen=True)
class Signer:
    """The fields of a `Signature`. Results do without its type, so that `analyze` need not load pydantic."""

    reader: str
    account: str
    signed_at: datetime
    organisation: str


@dataclass(frozen=True)
class Verdicts:
    """A review, mark by mark. Until it has a `signature` it is a draft."""

    marks: tuple[JudgedMark, ...]
    opacities: tuple[JudgedOpacity, ...]
    other_finding: str
    brock: dict[str, float | str | bool | None]
    signature: Signer | None = None

    @property
    def is_complete(self) -> bool:
        """Whether every mark and opacity has a verdict."""
        return all(each.verdict for each in self.marks) and all(each.verdict for each in self.opacities)
