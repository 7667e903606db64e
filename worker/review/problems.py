"""What keeps a review from being signed: a mark without a verdict, or corrections that contradict."""

from collections.abc import Iterator
from itertools import permutations

from worker.cad.measurement.overlap import subtract_outline
from worker.cad.nodule import Texture
from worker.protocol.review import Verdict
from worker.protocol.review_view import Problem
from worker.results.findings import Findings
from worker.results.verdicts import JudgedMark

_ROUNDING_MM = 0.05


def problems(findings: Findings) -> list[Problem]:
    """List what the reader must still settle in a draft."""
    assert findings.verdicts
    marks, opacities = findings.verdicts.marks, findings.verdicts.opacities
    found = [Problem(mark=m.id, message=f"Mark {m.id} has no verdict.") for m in marks if not m.verdict]
    found += [
        Problem(mark=o.id, message=f"Opacity {o.id} has no verdict.") for o in opacities if not o.verdict
    ]
    accepted = [each for each in marks if each.verdict is Verdict.ACCEPTED]
    for mark in accepted:
        found += [
            Problem(mark=mark.id, message=f"Mark {mark.id} {fault}.") for fault in _contradictions(mark)
        ]
    for mark, other in permutations(accepted, 2):
        is_recorded = mark.corrected.outline is mark.measured.outline and not mark.id.startswith("r")
        if is_recorded and other.corrected.outline is other.measured.outline and not other.id.startswith("r"):
            continue  # the CAD's outlines are disjoint
        if not subtract_outline(mark.corrected.outline, other.corrected.outline):
            message = f"Mark {mark.id} lies within mark {other.id}: reject one, or correct a size."
            found.append(Problem(mark=mark.id, message=message))
    return found


def _contradictions(mark: JudgedMark) -> Iterator[str]:
    said, nodule, size = mark.said, mark.corrected, mark.corrected.size
    if size.texture is Texture.PART_SOLID:
        measured = mark.measured.size
        if said.solid_part:
            long_mm, short_mm = said.solid_part.long_mm, said.solid_part.short_mm
        else:
            long_mm, short_mm = measured.solid_long_axis_mm, measured.solid_short_axis_mm
        if not said.solid_part and measured.texture is not Texture.PART_SOLID:
            yield "is part-solid: give the size of its solid part"
        elif max(long_mm - size.long_axis_mm, short_mm - size.short_axis_mm) > _ROUNDING_MM:
            yield "has a solid part that is larger than the nodule"
    elif said.solid_part:
        yield "has a solid part, but is not part-solid"
    if said.longest_mm and said.longest_mm < size.long_axis_mm - _ROUNDING_MM:
        yield "has a longest diameter that is shorter than its long axis"
    is_cleared = said.lymph_node or said.fat or said.calcified
    if is_cleared and size.texture is not Texture.SOLID:
        yield "is not solid, so it cannot be a lymph node, fat or calcified"
    if (said.lymph_node or said.fat) and said.suspicious:
        yield "is called both benign and suspicious"
    if (said.prior_size or said.change) and not nodule.before:
        yield "has no match in the prior, so it has no earlier size or change"
