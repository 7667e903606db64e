"""Whether new images call for a new analysis, and whether a new analysis calls for a new result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from worker.intake.selection import worth_trying
from worker.intake.stack import DEFLATED_NOTE, EXPIRATION_NOTE, Stack
from worker.protocol.findings import AnalysisStatus
from worker.protocol.serialisation import JsonRecord

# More slices shift the resampling grid, which moves every measurement a little.
SAME_PLACE_MM = 2.0
SAME_SIZE_MM = 0.5
SAME_CONFIDENCE = 0.02
SAME_VOLUME_SHARE = 0.1  # of an opacity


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


def ended_search(findings: dict[str, Any], covers_lungs: bool) -> bool:
    """Tell whether an analysis saw the lungs so well that it would have loaded no further candidate."""
    is_inflated = {DEFLATED_NOTE, EXPIRATION_NOTE}.isdisjoint(findings.get("notes", ()))
    return covers_lungs and findings["status"] == AnalysisStatus.ANALYSED and is_inflated


def same_answer(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Tell whether a reader of the first `findings.json` would learn nothing from the second."""
    # An analysis that could not get the earlier one's prior knows less of change, and advises on less.
    lost_prior = _prior_uid(after) is None and _prior_uid(before) is not None
    return (
        _agree(before, after, "status", "series_uid", "reasons", "headline")
        and (lost_prior or (_prior_uid(after) == _prior_uid(before) and _same_advice(before, after)))
        and _pairwise(before["nodules"], after["nodules"], partial(_same_nodule, lost_prior=lost_prior))
        and _pairwise(before.get("opacities", []), after.get("opacities", []), _same_opacity)
    )


def _prior_uid(findings: dict[str, Any]) -> str | None:
    return (findings.get("comparison") or {}).get("study_uid")


def _same_nodule(before: dict[str, Any], after: dict[str, Any], lost_prior: bool) -> bool:
    sizes = "long_axis_mm", "short_axis_mm", "solid_part_mm"
    return (
        _agree(before, after, "texture", "calcified", "certainty", "lobe")
        and (lost_prior or (_agree(before, after, "change") and _same_advice(before, after)))
        and abs(before["confidence"] - after["confidence"]) <= SAME_CONFIDENCE
        and math.dist(before["center_mm"], after["center_mm"]) <= SAME_PLACE_MM
        and all(abs((before[size] or 0) - (after[size] or 0)) <= SAME_SIZE_MM for size in sizes)
    )


def _same_opacity(before: dict[str, Any], after: dict[str, Any]) -> bool:
    same_volume = math.isclose(before["volume_ml"], after["volume_ml"], rel_tol=SAME_VOLUME_SHARE)
    return same_volume and _agree(before, after, "kind", "side")


def _same_advice(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return _agree(before.get("advice") or {}, after.get("advice") or {}, "guideline", "category", "action")


def _agree(before: dict[str, Any], after: dict[str, Any], *keys: str) -> bool:
    return all(before.get(key) == after.get(key) for key in keys)


def _pairwise(before: list[Any], after: list[Any], same: Callable[[Any, Any], bool]) -> bool:
    return len(before) == len(after) and all(map(same, before, after))
