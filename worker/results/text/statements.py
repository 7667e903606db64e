"""What the summary and the web page say, in order and each with its weight."""

from collections.abc import Iterator
from enum import StrEnum

from worker.cad.nodule import Nodule
from worker.protocol.findings import AnalysisStatus, PriorStatus
from worker.protocol.identity import Predecessor
from worker.results.findings import Findings
from worker.results.text import changes, wording


class Tone(StrEnum):
    """The first two are headings."""

    WARNING = "warning"
    HEADING = "heading"
    LEAD = "lead"
    BODY = "body"
    ASIDE = "aside"


def study_statements(findings: Findings, predecessor: Predecessor | None) -> Iterator[tuple[Tone, str]]:
    """Most urgent first."""
    if findings.reasons:
        yield (
            Tone.WARNING,
            "Why" if findings.status is AnalysisStatus.NOT_ANALYSED else "What was not analysed",
        )
        yield from ((Tone.LEAD, reason) for reason in findings.reasons)
    if predecessor:
        yield Tone.WARNING, "Updated result"
        yield Tone.BODY, wording.replaces(predecessor)
    if findings.notes:
        yield Tone.WARNING, "Caution"
        yield from ((Tone.BODY, note) for note in findings.notes)
    comparison = findings.comparison
    if comparison and comparison.status is not PriorStatus.NONE:
        yield Tone.HEADING if comparison.scan else Tone.WARNING, changes.title(comparison)
        yield Tone.LEAD if comparison.scan else Tone.BODY, changes.tally(findings, comparison)
        yield from ((Tone.BODY, each) for each in changes.absences(comparison, changes.NAMED_ABSENT))
        yield from ((Tone.ASIDE, caution) for caution in comparison.cautions)
    if advice := findings.advice:
        yield Tone.HEADING, wording.advice_title(advice)
        yield Tone.LEAD, advice.action
        yield from ((Tone.BODY, caveat) for caveat in advice.caveats)
        yield Tone.ASIDE, f"{wording.advice_basis(findings)} {advice.scope}"
    if comparison and comparison.status is PriorStatus.NONE:
        yield Tone.ASIDE, f"{changes.title(comparison)}. {comparison.reason}"


def nodule_statements(findings: Findings, nodule: Nodule) -> Iterator[tuple[Tone, str]]:
    if findings.advice and (advice := wording.advice_for(findings, nodule)):
        yield Tone.HEADING, f"{findings.advice.guideline.label}: {advice.category}"
        yield Tone.LEAD, advice.action
        yield Tone.ASIDE, wording.nodule_basis(advice)
