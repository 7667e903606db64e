"""What an administrator can do. Each runs in the caller's transaction, with its audit entry."""

from dicom_node.ledger import images, states
from dicom_node.ledger.alarms import Alarm, clear_alarm
from dicom_node.ledger.database import Row, Transaction
from dicom_node.ledger.states import JobState, ResultState, StudyState
from dicom_node.schedule import halt
from dicom_node.schedule.leases import PAUSED
from dicom_node.schedule.results import Results

ABOVE_URGENT = 2


class NotPossible(Exception):
    """The message is a sentence for the administrator."""


def analyse_again(db: Transaction, study: Row, who: str, series_uid: str | None = None) -> None:
    """Whatever the site's rules say; with `series_uid`, that series alone."""
    if not db.one("SELECT 1 FROM images WHERE study_id = ? AND file IS NOT NULL", study["id"]):
        raise NotPossible("The images have been removed. Send the study again first.")
    sql = "SELECT 1 FROM series WHERE study_id = ? AND uid = ? AND candidate"
    if series_uid and not db.one(sql, study["id"], series_uid):
        raise NotPossible("That series cannot be analysed.")
    text = f"{who} asked for a new analysis."
    db.note(study["id"], "analyse-again", text)
    halt.retire_job(db, study["id"], text)
    halt.discard_held_result(db, study["id"], text)
    changes = {"verdict": None, "reason": "", "exempt": True, "ordered": True, "chosen_series": series_uid}
    db.update("studies", study["id"], review_at=db.now, **changes)
    clear_alarm(db, Alarm.PATIENT_CONFLICT, study["id"])  # the review raises it again if it still holds
    states.restate(db, study["id"])


def cancel(db: Transaction, study: Row, who: str) -> None:
    """Stop the analysis and give up on what has not been delivered. It stays so until `analyse_again`."""
    pending = db.one(
        f"SELECT 1 FROM studies WHERE id = ? AND EXISTS ({states.PENDING_FOR_STUDY})", study["id"]
    )
    if study["state"] in states.SETTLED and not pending:
        raise NotPossible("Nothing is under way for this study.")
    text = f"{who} cancelled it."
    db.note(study["id"], "cancelled", text)
    db.update("studies", study["id"], verdict=StudyState.CANCELLED, reason=text, ordered=False)
    halt.stop_analysis(db, study["id"], text, JobState.CANCELLED)
    for result in db.all("SELECT id FROM results WHERE study_id = ?", study["id"]):
        halt.drop_deliveries(db, study["id"], result["id"], text)
    db.run("UPDATE alarms SET cleared_at = ? WHERE study_id = ? AND cleared_at IS NULL", db.now, study["id"])
    states.restate(db, study["id"])


def move_to_front(db: Transaction, study: Row, who: str) -> None:
    waiting = (
        "SELECT max(priority) FROM jobs JOIN studies ON studies.id = study_id WHERE jobs.state = 'queued'"
    )
    db.update("studies", study["id"], priority=max(ABOVE_URGENT, (db.value(waiting) or 0) + 1))
    db.note(study["id"], "moved-to-front", f"{who} moved it to the front of the queue.")


def resend(db: Transaction, results: Results, study: Row, who: str, destination: str | None = None) -> None:
    """The same objects again, at once, to one destination or to all."""
    current = _current(db, study)
    if study["verdict"] == StudyState.CONFLICT:
        raise NotPossible("Nothing is sent while the patient is in doubt.")
    if db.one("SELECT 1 FROM objects WHERE result_id = ? AND file IS NULL", current["id"]):
        raise NotPossible("The result's files have been removed. Send the study again and analyse it again.")
    db.note(study["id"], "resend", f"{who} asked to send the result again.")
    if study["verdict"] == StudyState.CANCELLED:
        db.update("studies", study["id"], verdict=None, reason=" ".join(states.reasons_of(current)))
    results.queue(db, study["id"], current["id"], destination)
    db.run("UPDATE destinations SET next_at = 0 WHERE name = coalesce(?, name)", destination)
    states.restate(db, study["id"])


def withdraw(db: Transaction, results: Results, study: Row, who: str) -> None:
    """Only a destination with `rejection_notes` can be told."""
    current = _current(db, study)
    if study["files_removed_at"] is not None:
        images.restore_headers(db, study["id"])  # so that retention sees to the note's file
    halt.stop_analysis(db, study["id"], f"{who} withdrew the result.", JobState.CANCELLED)
    results.withdraw(db, study, current, f"{who} withdrew the result.")


def delete(db: Transaction, study: Row) -> list[str]:
    """Forget a study altogether. Returns its files, for `Spool.remove` once the transaction has committed."""
    files = images.files_of(db, study["id"])
    db.run("DELETE FROM studies WHERE id = ?", study["id"])
    db.run("DELETE FROM refusals WHERE study_uid = ?", study["uid"])
    return files


def pause(db: Transaction) -> None:
    """No job starts. Receiving and delivery go on, and so does the deadline for a notice."""
    db.run("INSERT OR IGNORE INTO switches (name, since) VALUES (?, ?)", PAUSED, db.now)


def resume(db: Transaction) -> None:
    db.run("DELETE FROM switches WHERE name = ?", PAUSED)


def _current(db: Transaction, study: Row) -> Row:
    if current := states.result_in(db, study["id"], ResultState.CURRENT):
        return current
    raise NotPossible("This study has no current result.")
