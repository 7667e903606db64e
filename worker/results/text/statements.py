"""What the summary and the web page say, in order and each with its weight."""

from collections.abc import Iterator
from enum import StrEnum

from worker.cad.nodule import Nodule, Opacity, OpacityKind
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus, PriorStatus
from worker.protocol.identity import Predecessor
from worker.results.findings import Findings
from worker.results.text import changes, wording
from worker.results.text.report_text import report_text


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
    if findings.other_finding:
        yield TextRole.WARNING, "Other significant finding"
        yield TextRole.LEAD, findings.other_finding
    if predecessor and findings.signature:
        yield TextRole.ASIDE, wording.replaces(findings, predecessor)
    elif predecessor:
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
        yield from ((TextRole.BODY, each) for each in changes.returned(findings))
        if rejected := changes.still_rejected(findings, None):
            yield TextRole.BODY, rejected
        yield from ((TextRole.ASIDE, caution) for caution in comparison.cautions)
    if advice := findings.advice:
        yield TextRole.HEADING, wording.advice_title(advice)
        yield TextRole.LEAD, advice.action
        yield from ((TextRole.BODY, caveat) for caveat in advice.caveats)
        if advice.if_rejected:
            yield TextRole.BODY, advice.if_rejected.action
        yield (
            TextRole.ASIDE,
            " ".join(filter(None, (wording.advice_basis(findings), advice.reason, advice.scope))),
        )
    if comparison and comparison.status is PriorStatus.NONE:
        yield TextRole.ASIDE, f"{changes.title(comparison)}. {comparison.reason}"
    if findings.has_clear_lungs:
        yield TextRole.HEADING, "What was not searched"
        yield TextRole.BODY, wording.not_searched(findings)
    if invitation := wording.invitation(findings):
        yield TextRole.ASIDE, invitation


def text_only_statements(
    findings: Findings, scan: Scan | None, predecessor: Predecessor | None
) -> Iterator[tuple[TextRole, str]]:
    """List all that a summary without pictures says: the `study_statements`, and any marks in words."""
    yield from study_statements(findings, predecessor)
    if findings.status is not AnalysisStatus.NOT_ANALYSED:
        yield TextRole.WARNING, "The pictures could not be drawn"
        yield from ((TextRole.BODY, line) for line in report_text(findings, scan).findings.splitlines())


def nodule_statements(findings: Findings, nodule: Nodule) -> Iterator[tuple[TextRole, str]]:
    """List what is said under one nodule's pictures."""
    if findings.advice and (advice := wording.advice_for(findings, nodule)):
        yield TextRole.HEADING, f"{findings.advice.guideline.label}: {advice.category}"
        yield TextRole.LEAD, advice.action
        yield from ((TextRole.BODY, option.action) for option in advice.options)
        yield TextRole.ASIDE, wording.nodule_basis(advice, nodule.confirmation is not None)


def opacity_statements(opacity: Opacity) -> Iterator[tuple[TextRole, str]]:
    """List what is said under one opacity's pictures."""
    yield TextRole.WARNING, "A tumour here is not excluded"
    if opacity.kind is OpacityKind.EFFUSION:
        yield (
            TextRole.LEAD,
            "This looks like pleural fluid. It may hide a lesion of the pleura or of the lung beneath it.",
        )
    else:
        yield TextRole.LEAD, "Lung that should hold air here does not. It may be a tumour, or hide one."
    yield (
        TextRole.ASIDE,
        "The outline and the volume are approximate. Nodules cannot be found inside an opacity.",
    )
