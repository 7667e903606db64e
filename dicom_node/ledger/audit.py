"""The `audit` table: who saw and did what. It outlives the users and the studies that it names."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from dicom_node.ledger import identities
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.paging import newest_first
from dicom_node.ledger.search import search_text, words_of
from dicom_node.ledger.studies import Study

ERASED = "(deleted)"
MIN_FRAGMENT_LENGTH = 3  # a shorter piece of a name in Latin letters points to nobody

# These actions are about no patient. The detail of any other, if it has no study, may be a search.
_ABOUT_ACCOUNTS_AND_SETTINGS = """'add-user', 'invite-user', 'change-role', 'change-name', 'remove-user',
    'add-token', 'revoke-token', 'log-in', 'failed-login', 'refused', 'echo', 'dismiss-alarm'"""
_SEARCHES = f"study_uid IS NULL AND detail != '' AND action NOT IN ({_ABOUT_ACCOUNTS_AND_SETTINGS})"
_WORD = re.compile(r"[^\s,=^*?]+")


@dataclass(frozen=True)
class Access:
    """One thing that someone saw or did, from one network address."""

    actor: str
    address: str
    action: str
    study_uid: str | None
    detail: str


@dataclass(frozen=True)
class Entry(Access):
    """An access as the trail holds it. What comes from the study is None once that has been deleted."""

    id: int
    at: float
    study_id: int | None
    patient_name: str | None
    patient_id: str | None
    accession: str | None


@dataclass(frozen=True)
class PatientQuery:
    """The entries about one patient: those of these studies, and the searches for these words."""

    study_uids: Sequence[str]
    words: str


@dataclass(frozen=True)
class AuditQuery:
    """What an entry must match."""

    actor: str = ""
    study_uid: str = ""
    patient: PatientQuery | None = None
    start: float | None = None
    end: float | None = None
    before: int | None = None  # only lower numbers


def add(db: Transaction, access: Access) -> None:
    """Add an entry to the trail."""
    db.insert("audit", at=db.now, **asdict(access))


def page(db: Transaction, query: AuditQuery, limit: int) -> tuple[list[Entry], int | None]:
    """Return the newest entries that match, and the number below which the next page starts."""
    # A study has few entries and an actor many, which SQLite cannot know.
    index = "INDEXED BY audit_by_study" if query.study_uid else "NOT INDEXED" if query.patient else ""
    select = f"""SELECT * FROM (SELECT audit.*, studies.id AS study_id, patient_name, patient_id, accession
                                FROM audit {index} LEFT JOIN studies ON studies.uid = study_uid)"""
    conditions: list[tuple[str, Any]] = [
        ("id < ?", query.before),
        ("actor = ?", query.actor),
        ("study_uid = ?", query.study_uid),
        ("at >= ?", query.start),
        ("at <= ?", query.end),
        ("id IN (SELECT value FROM json_each(?))", query.patient and json.dumps(_about(db, query.patient))),
    ]
    return newest_first(db, Entry, select, conditions, limit)


def erase_search_words(db: Transaction, study: Study) -> None:
    """Take the names, IDs and accession numbers of a study that is being deleted out of past searches.

    The entries stay. So does a word that finds another study of the same patient.
    """
    known = identities.of_study(db, study.id)
    going = search_text(
        *(text for one in known for text in (one.patient_name, one.patient_id, one.accession))
    )
    sql = "SELECT patient_name, patient_id, accession FROM studies WHERE patient_id = ? AND id != ?"
    others = db.all(sql, study.patient_id, study.id) if study.patient_id else []
    staying = search_text(*(text for row in others for text in row))

    @cache
    def censored(word: str) -> str:
        return ERASED if _points_to(_fold(word), going) and not _points_to(_fold(word), staying) else word

    for detail in _search_details(db):
        if (changed := _WORD.sub(lambda word: censored(word[0]), detail)) != detail:
            db.run(f"UPDATE audit SET detail = ? WHERE detail = ? AND {_SEARCHES}", changed, detail)


def delete_before(db: Transaction, moment: float) -> None:
    """Delete the entries made before `moment`. They are the lowest numbers, so no index on time is needed."""
    first_kept = db.value("SELECT id FROM audit WHERE at >= ? ORDER BY id LIMIT 1", moment)
    db.run("DELETE FROM audit WHERE id < coalesce(?, (SELECT max(id) + 1 FROM audit))", first_kept)


def _about(db: Transaction, patient: PatientQuery) -> list[int]:
    words = _fold(patient.words).split()
    details = [each for each in _search_details(db) if words and all(map(_fold(each).__contains__, words))]
    sql = f"""SELECT id FROM audit WHERE study_uid IN (SELECT value FROM json_each(?))
              UNION SELECT id FROM audit WHERE detail IN (SELECT value FROM json_each(?)) AND {_SEARCHES}"""
    return [number for (number,) in db.run(sql, json.dumps(patient.study_uids), json.dumps(details))]


def _search_details(db: Transaction) -> list[str]:
    sql = f"""SELECT json_group_array(detail) FROM (
                  SELECT DISTINCT detail FROM audit INDEXED BY audit_searches WHERE {_SEARCHES})"""
    return json.loads(db.value(sql))


def _fold(text: str) -> str:
    return " ".join(words_of(text))


def _points_to(word: str, text: str) -> bool:
    is_telling = len(word) >= MIN_FRAGMENT_LENGTH or not word.isascii()
    return word in (text if is_telling else text.split())
