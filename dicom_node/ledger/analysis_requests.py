"""Administrators' requests to analyse a study. A study that has one is exempt from the site's rules."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import RequestState


@dataclass(frozen=True)
class AnalysisRequest:
    """The latest request for one study."""

    state: RequestState
    series_uid: str | None  # None leaves the choice to the node


def of_study(db: Transaction, study_id: int) -> AnalysisRequest | None:
    """Return the study's request, if an administrator has ever made one."""
    return db.record(AnalysisRequest, "SELECT * FROM analysis_requests WHERE study_id = ?", study_id)


def is_open(db: Transaction, study_id: int) -> bool:
    """Tell whether an administrator or a reader awaits a result for this study."""
    request = of_study(db, study_id)
    return request is not None and request.state is not RequestState.CLOSED


def is_for_reader(db: Transaction, study_id: int) -> bool:
    """Tell whether the result that is awaited is only to be shown to a reader."""
    request = of_study(db, study_id)
    return request is not None and request.state is RequestState.FOR_READER


def add(
    db: Transaction, study_id: int, series_uid: str | None, state: RequestState = RequestState.OPEN
) -> None:
    """Open a request. Without `series_uid`, the choice of an earlier request holds."""
    sql = """INSERT INTO analysis_requests VALUES (?1, ?2, ?3)
             ON CONFLICT (study_id) DO UPDATE SET state = ?2, series_uid = coalesce(?3, series_uid)"""
    db.run(sql, study_id, state, series_uid)


def close(db: Transaction, study_id: int) -> None:
    """Record that no result is awaited any more. The exemption and the choice of series stay."""
    db.run("UPDATE analysis_requests SET state = ? WHERE study_id = ?", RequestState.CLOSED, study_id)
