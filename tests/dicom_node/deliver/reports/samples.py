"""Reports with nodules, made without a node."""

from dataclasses import replace
from datetime import datetime
from functools import cache

from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.deliver.outbox import connect_any
from dicom_node.deliver.reports.report import Report
from dicom_node.ledger.messages import ReportStatus
from dicom_node.ledger.studies import StudyAttributes
from tests.worker.results import spheres
from worker.cad.nodule import Change
from worker.intake.patient import Identity
from worker.results.findings_json import findings_json

PATIENT = Identity("PRIVATE-ID-1", "", "Privatename^Test^M^Dr^Jr", "", "F", "A17")
SIGNED = {
    "verified": True,
    "review": {"reader": "Müller & Co, Zoë", "signed_at": "2026-01-06T09:00:00+01:00"},
}


@cache
def findings():
    """Three nodules that were half their size a year ago, and an opacity."""
    made = spheres.followed(spheres.study(), Change.GROWING).with_opacity()
    return findings_json(made.findings, made.scan)


def report(status=ReportStatus.PRELIMINARY, **patient):
    return Report(
        number="a" * 20,
        control_id="b" * 20,
        status=status,
        issued=datetime.fromisoformat("2026-01-05T10:20:00+01:00"),
        patient=replace(PATIENT, **patient),
        study=StudyAttributes("2.25.1", "", "", "", "", "20260105", "101500.25"),
        findings={} if status.takes_back else findings() | (SIGNED if status.is_verified else {}),
    )


def client(destination):
    return connect_any(DestinationSettings(**destination), Settings())
