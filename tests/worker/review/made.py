"""Records and reviews of studies whose findings are known exactly."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from worker.cad.examination import Examination, LungOutline
from worker.priors.outcome import PriorDetail
from worker.protocol.options import Options
from worker.protocol.review import Review, Signature
from worker.review.draft import draft
from worker.review.record import Record

SIGNATURE = Signature(
    reader="Test Reader",
    account="reader",
    signed_at=datetime(2024, 3, 5, 9, 30, tzinfo=UTC),
    organisation="Test",
)
ACCEPT, REJECT = {"verdict": "accepted"}, {"verdict": "rejected"}


def record_of(study, **options):
    """As the node would give it back. With a comparison, the prior is the same scan."""
    findings, labels = study.findings, study.lungs.labels
    lungs = LungOutline(labels, np.zeros(labels.voxels.shape[:2], int))
    examination = Examination(lungs, nodules=findings.nodules, opacities=findings.opacities)
    if findings.comparison:
        before = tuple(replace(each.before, history=None) for each in findings.nodules if each.before)
        before += tuple(each.before for each in findings.comparison.absent)
        places, corners = tuple(each.measurements.center_mm for each in before), labels.corners_mm
        detail = PriorDetail(Examination(lungs, nodules=before), places, (corners, corners))
        findings = replace(findings, comparison=replace(findings.comparison, detail=detail))
    return Record.from_json(Record.of(findings, examination, study.scan, Options(**options)).to_json())


def review(*marks, **fields):
    """`marks` are what is said of marks 1, 2 and so on."""
    numbered = {str(number): said for number, said in enumerate(marks, 1)}
    return Review(marks=numbered | fields.pop("marks", {}), **fields)


def signed(study, said, signature=SIGNATURE):
    """The study with the findings that signing gives it."""
    findings = draft(record_of(study), said, {}, signature)
    comparison = findings.comparison and replace(findings.comparison, scan=study.scan)
    return replace(study, findings=replace(findings, comparison=comparison))
