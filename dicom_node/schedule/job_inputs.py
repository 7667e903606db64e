"""Whether new images call for a new analysis, and whether a new analysis calls for a new result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from worker.intake.selection import worth_trying
from worker.intake.stack import Stack
from worker.protocol.serialisation import JsonRecord

# More slices shift the resampling grid, which moves every measurement a little.
SAME_PLACE_MM = 2.0
SAME_SIZE_MM = 0.5


@dataclass(frozen=True)
class JobInputs(JsonRecord):
    """Fingerprints of the stacks that a job was offered, best first, and of the one that it used."""

    offered: tuple[str, ...]
    used: str | None = None
    fell_short: bool = False  # it has ended without seeing the whole of both lungs

    def still_holds(self, stacks: Sequence[Stack]) -> bool:
        """Tell whether the job still answers for a study that now has these stacks."""
        present = {stack.fingerprint: stack for stack in stacks}
        analysed = present.get(self.used or self.offered[0])
        return analysed is not None and not worth_trying(stacks, self.offered, analysed, self.fell_short)


def same_answer(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Tell whether a reader of the first `findings.json` would learn nothing from the second."""
    return (
        all(before.get(key) == after.get(key) for key in ("status", "series_uid", "reasons", "headline"))
        and _prior(after) in (None, _prior(before))
        and len(before["nodules"]) == len(after["nodules"])
        and all(map(_same_nodule, before["nodules"], after["nodules"]))
    )


def _prior(findings: dict[str, Any]) -> str | None:
    return (findings.get("comparison") or {}).get("study_uid")


def _same_nodule(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return (
        before["texture"] == after["texture"]
        and after.get("change") in (None, before.get("change"))
        and math.dist(before["center_mm"], after["center_mm"]) <= SAME_PLACE_MM
        and all(abs(before[axis] - after[axis]) <= SAME_SIZE_MM for axis in ("long_axis_mm", "short_axis_mm"))
    )
