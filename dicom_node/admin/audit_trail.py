"""Reading the audit trail: its search, and its export as a spreadsheet."""

import io
from dataclasses import replace
from datetime import datetime

from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.admin.studies import DatedPaging
from dicom_node.ledger import audit, study_lists
from dicom_node.ledger.database import Transaction
from dicom_node.schedule.actions import NotPossible

MAX_STUDIES_OF_PATIENT = 2000
MAX_EXPORTED_ENTRIES = 100_000

# Each column's heading, its field of an entry, and its width in characters.
_COLUMNS = (
    ("Who", "actor", 22),
    ("From", "address", 16),
    ("What", "action", 16),
    ("Detail", "detail", 36),
    ("Patient", "patient_name", 28),
    ("Patient ID", "patient_id", 16),
    ("Accession", "accession", 16),
    ("Study UID", "study_uid", 64),
)


class Filters(DatedPaging):
    """Which entries of the audit trail to show."""

    patient: str = Field(
        "", max_length=200, description="Parts of a name, ID or accession number; a study's UID; or #number."
    )
    actor: str = Field("", max_length=100)
    study_uid: str = Field("", max_length=64)

    @property
    def summary(self) -> str:
        """What was asked, as the trail itself records it."""
        asked = self.model_dump(mode="json", exclude_defaults=True, exclude={"before", "limit", "zone"})
        return ", ".join(f"{name} {value}" for name, value in asked.items())


class Entry(Record):
    """One thing that someone saw or did."""

    id: int
    at: datetime
    actor: str
    address: str
    action: str
    detail: str
    study_uid: str | None
    study_id: int | None = Field(description="Null, like the next three, once the study has been deleted.")
    patient_name: str | None
    patient_id: str | None
    accession: str | None


class Trail(Record):
    """One page of the audit trail."""

    entries: list[Entry]
    next_before: int | None


def find(db: Transaction, filters: Filters) -> Trail:
    """Return one page of the entries that match, newest first."""
    entries, next_before = audit.page(db, _query(db, filters), filters.limit)
    return Trail(entries=Entry.each(entries), next_before=next_before)


def find_all(db: Transaction, filters: Filters) -> list[audit.Entry]:
    """Return the entries of every page. Raises `NotPossible` if they are too many for one export."""
    entries, more = audit.page(db, replace(_query(db, filters), before=None), MAX_EXPORTED_ENTRIES)
    if more:
        raise NotPossible(f"More than {MAX_EXPORTED_ENTRIES:,} entries match. Export fewer days at a time.")
    return entries


def spreadsheet(entries: list[audit.Entry], filters: Filters) -> bytes:
    """Write an Excel workbook. Unlike CSV it can say that "=1+1" is no formula, and "007" no number."""
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:  # no patient data in temporary files
        sheet = book.add_worksheet("Audit trail")
        bold, text = book.add_format({"bold": True}), book.add_format({"num_format": "@"})
        time_of_day = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        headings = [f"When ({filters.zone or 'node’s time'})", "UTC offset", *(each[0] for each in _COLUMNS)]
        sheet.write_row(0, 0, headings, bold)
        for column, width in enumerate((28, 12, *(each[2] for each in _COLUMNS))):
            sheet.set_column(column, column, width)
        for row, entry in enumerate(entries, 1):
            moment = datetime.fromtimestamp(int(entry.at)).astimezone(filters.zone)
            sheet.write_datetime(row, 0, moment.replace(tzinfo=None), time_of_day)
            values = [f"{moment:%z}", *(getattr(entry, field) for _, field, _ in _COLUMNS)]
            for column, value in enumerate(values, 1):
                if value:
                    sheet.write_string(row, column, value, text)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(entries), len(headings) - 1)
    return file.getvalue()


def _query(db: Transaction, filters: Filters) -> audit.AuditQuery:
    patient = None
    if filters.patient:
        studies, more = study_lists.find(db, study_lists.StudyQuery(filters.patient), MAX_STUDIES_OF_PATIENT)
        if more:
            raise NotPossible("Too many patients match. Give more of the name, or the patient's ID.")
        # A deleted study is known only by its UID.
        patient = audit.PatientQuery([filters.patient, *(each.uid for each in studies)], filters.patient)
    return audit.AuditQuery(
        filters.actor, filters.study_uid, patient, filters.start, filters.end, filters.before
    )
