"""What the summary and the web page say, in order and each with its weight."""

from collections.abc import Iterator
from enum import StrEnum

from worker.cad.nodule import Nodule
from worker.protocol.findings import AnalysisStatus, PriorStatus
from worker.protocol.identity import Predecessor
from worker.results.findings import Findings
from worker.results.text import changes, wording


class TextRole(StrEnum):
    """What a paragraph is for, which sets its type. The first two are headings."""

    WARNING = "warning"
    HEADING = "heading"
    LEAD = "lead"
    BODY = "body"
    ASIDE = "aside"


def study_statements(findings: Findings, predecessor: Predecessor | None) -> Iterator[tuple[TextRole, str]]:
    """List what is said of the whole study, most urgent first."""
    if findings.reasons:
        yield (
            TextRole.WARNING,
            "Why" if findings.status is AnalysisStatus.NOT_ANALYSED else "What was not analysed",
        )
        yield from ((TextRole.LEAD, reason) for reason in findings.reasons)
    if predecessor:
        yield TextRole.WARNING, "What is withdrawn" if findings.withdrawn else "Updated result"
        yield TextRole.BODY, wording.replaces(findings, predecessor)
    if findings.notes:
        yield TextRole.WARNING, "Caution"
        yield from ((TextRole.BODY, note) for note in findings.notes)
    comparison = findings.comparison
    if comparison and comparison.status is not PriorStatus.NONE:
        yield TextRole.HEADING if comparison.scan else TextRole.WARNING, changes.title(comparison)
        yield TextRole.LEAD if comparison.scan else TextRole.BODY, changes.tally(findings, comparison)
        yield from ((TextRole.BODY, each) for each in changes.absences(comparison, changes.NAMED_ABSENT))
        yield from ((TextRole.ASIDE, caution) for caution in comparison.cautions)
    if advice := findings.advice:
        yield TextRole.HEADING, wording.advice_title(advice)
        yield TextRole.LEAD, advice.action
        yield from ((TextRole.BODY, caveat) for caveat in advice.caveats)
        yield TextRole.ASIDE, f"{wording.advice_basis(findings)} {advice.scope}"
    if comparison and comparison.status is PriorStatus.NONE:
        yield TextRole.ASIDE, f"{changes.title(comparison)}. {comparison.reason}"


def nodule_statements(findings: Findings, nodule: Nodule) -> Iterator[tuple[TextRole, str]]:
    """List what is said under one nodule's pictures."""
    if findings.advice and (advice := wording.advice_for(findings, nodule)):
        yield TextRole.HEADING, f"{findings.advice.guideline.label}: {advice.category}"
        yield TextRole.LEAD, advice.action
        yield TextRole.ASIDE, wording.nodule_basis(advice)
