"""What keeps a review from being signed: a mark without a verdict, or corrections that contradict."""

from collections.abc import Iterator
from itertools import permutations

from worker.cad.measurement.overlap import subtract_outline
from worker.cad.nodule import Texture
from worker.protocol.review import MarkReview, Review, Verdict
from worker.protocol.review_view import Problem
from worker.results.findings import Findings
from worker.results.verdicts import JudgedMark, Origin

_ROUNDING_MM = 0.05


def problems(findings: Findings, review: Review) -> list[Problem]:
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
            Problem(mark=mark.id, message=f"Mark {mark.id} {fault}.")
            for fault in _contradictions(mark, review.said_of(mark.id))
        ]
    for mark, other in permutations(accepted, 2):
        if _is_as_analysed(mark) and _is_as_analysed(other):  # those outlines are disjoint
            continue
        if not subtract_outline(mark.corrected.outline, other.corrected.outline):
            message = f"Mark {mark.id} lies within mark {other.id}: reject one, or correct a size."
            found.append(Problem(mark=mark.id, message=message))
    return found


def _is_as_analysed(mark: JudgedMark) -> bool:
    return mark.origin is Origin.CAD and mark.corrected.outline is mark.measured.outline


def _contradictions(mark: JudgedMark, said: MarkReview) -> Iterator[str]:
    nodule, size = mark.corrected, mark.corrected.size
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
