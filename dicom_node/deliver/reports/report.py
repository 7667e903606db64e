"""One version of a report, read from the ledger: all that an HL7 or a FHIR message is written from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dicom_node.dicom.remote import Receipt
from dicom_node.ledger import identities, messages, results, studies
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.messages import ReportStatus
from dicom_node.ledger.studies import StudyAttributes
from worker.intake.patient import Identity
from worker.protocol.identity import PRODUCT

TITLE = f"{PRODUCT} lung nodule analysis"
IMAGING_REPORT_LOINC = "18748-4"

_NOT_CLEARED = f"{PRODUCT} is research software, and not a cleared medical device."
_TAKEN_BACK = {
    ReportStatus.WITHDRAWN: "Result withdrawn.",
    ReportStatus.MISIDENTIFIED: "Entered in error: this report was sent under patient details that have "
    "since been corrected.",
}
_DO_NOT_USE = "This is not a negative result. Do not use any earlier version of this report."

Json = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """One version of a report. If it takes the report back, `findings` is empty.

    `earlier_nodules` are those of the earlier versions that the destination may hold.
    """

    number: str
    control_id: str
    status: ReportStatus
    issued: datetime
    patient: Identity
    study: StudyAttributes
    findings: Json
    earlier_nodules: tuple[Json, ...] = ()

    @property
    def nodules(self) -> list[Json]:
        """The nodules, as `findings.json` has them."""
        return self.findings.get("nodules", [])

    @property
    def reader(self) -> str | None:
        """The name of whoever signed it."""
        return self.findings["review"]["reader"] if self.status.is_verified else None

    @property
    def reported(self) -> datetime:
        """When it was signed, or else when it was issued."""
        if self.status.is_verified:
            return datetime.fromisoformat(self.findings["review"]["signed_at"])
        return self.issued

    @property
    def software(self) -> str:
        """The release and the weights that made the result."""
        digest = self.findings.get("model_digest")
        return f"{PRODUCT} {self.findings['software_version']}" + (f", models {digest}" if digest else "")

    @property
    def conclusion(self) -> str:
        """The impression, after a sentence on its standing, for a system that shows nothing else."""
        if self.status.takes_back:
            return f"{_TAKEN_BACK[self.status]} {_DO_NOT_USE}"
        return f"{self._standing}\n{self._sections['impression']}"

    @property
    def text(self) -> str:
        """The whole report, with one paragraph to a line."""
        if self.status.takes_back:
            return f"{TITLE}\n{self.conclusion}"
        findings, impression = self._sections["findings"], self._sections["impression"]
        head = f"{TITLE}: {self.findings['headline']}\n{self._standing}"
        return f"{head}\n\nFINDINGS\n{findings}\n\nIMPRESSION\n{impression}\n\n{_NOT_CLEARED}"

    @property
    def _standing(self) -> str:
        if not self.status.is_verified:
            return "Preliminary: automatic output that no radiologist has verified."
        what = "Corrected and verified" if self.status is ReportStatus.CORRECTED else "Verified"
        return f"{what} by {self.reader} on {self.reported:%Y-%m-%d}."

    @property
    def _sections(self) -> dict[str, str]:
        """The report's text. A result of release 0.1.0 has none, and is sent only by Resend."""
        found = self.findings
        return found.get("report_text") or {
            "findings": "\n".join([*found["reasons"], *found["notes"], "The details are in the PACS."]),
            "impression": f"{found['headline']}.",
        }


def report_of(db: Transaction, delivery: Delivery) -> Report:
    """Read the report that a delivery of a message carries."""
    of_study = messages.of_study(db, delivery.study_id, delivery.destination, delivery.kind)
    (message,) = (each for each in of_study if each.delivery_id == delivery.id)
    (patient,) = (e for e in identities.of_study(db, delivery.study_id) if e.id == message.identity_id)
    earlier = {
        each.result_id: None
        for each in of_study
        if each.report == message.report and each.delivery_id < delivery.id and each.may_have_arrived
    }
    return Report(
        number=message.report,
        control_id=message.control_id,
        status=message.status,
        issued=datetime.fromtimestamp(int(message.issued_at)).astimezone(),
        patient=patient,
        study=studies.get(db, delivery.study_id),
        findings={} if message.status.takes_back else results.get(db, message.result_id).findings,
        earlier_nodules=tuple(n for each in earlier for n in results.get(db, each).findings["nodules"]),
    )


class ReportRemote(ABC):
    """A destination that takes reports, as its client sees it. `echo` and `store` raise `Unreachable`."""

    @abstractmethod
    def echo(self, strict: bool = False) -> str:
        """Try the connection without storing anything, and say how it went."""

    @abstractmethod
    def send(self, report: Report) -> Receipt:
        """Send one report. If it raises, the report has not been stored."""

    def objection(self, report: Report) -> str | None:
        """Say why this report could reach the wrong record there, and so must not be sent."""
        return None if report.patient.patient_id else "the images have no patient ID"

    def store(self, reports: Sequence[Report]) -> Iterator[Receipt]:
        """Send the reports one by one, and yield a receipt for each."""
        return map(self.send, reports)
