"""What an administrator can do with a study. Each runs in the caller's transaction, with its audit entry."""

from dicom_node.config.settings import TimingSettings
from dicom_node.ledger import (
    alarms,
    analysis_requests,
    audit,
    deletions,
    deliveries,
    destinations,
    events,
    images,
    jobs,
    results,
    series,
    studies,
)
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.results import Result
from dicom_node.ledger.states import SETTLED, JobState, StudyEvent, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import move_study
from dicom_node.schedule import identity, stopping
from dicom_node.schedule.releases import Releases
from dicom_node.schedule.waits import SCOUT_WAITS

ABOVE_URGENT = 2


class NotPossible(Exception):
    """An action cannot be taken as things stand. The message is a sentence for the administrator."""


def require_analysable(db: Transaction, study: Study, series_uid: str | None) -> None:
    """Raise `NotPossible` unless the patient is known, and the images and any chosen series are at hand."""
    _require_known_patient(study)
    if not images.any_kept(db, study.id):
        raise NotPossible("The images have been removed. Send the study again first.")
    if series_uid and not any(
        each.uid == series_uid and each.candidate for each in series.of_study(db, study.id)
    ):
        raise NotPossible("That series cannot be analysed.")


def analyse_again(db: Transaction, study: Study, who: str, series_uid: str | None = None) -> None:
    """Ask for a new result, whatever the site's rules say. A choice of `series_uid` holds until the next."""
    require_analysable(db, study, series_uid)
    text = f"{who} asked for a new analysis."
    events.add(db, study.id, "analyse-again", text)
    analysis_requests.add(db, study.id, series_uid)
    studies.review_at(db, study.id, db.now)
    stopping.retire_job(db, study.id, text)
    stopping.discard_held_result(db, study.id, text)
    move_study(db, study.id, StudyEvent.ANALYSE, reason="")


def cancel(db: Transaction, study: Study, who: str) -> None:
    """Stop the analysis and give up on what has not been delivered. It stays so until `analyse_again`."""
    all_deliveries = deliveries.of_study(db, study.id)
    if study.state in SETTLED and not any(each.is_owed for each in all_deliveries):
        raise NotPossible("Nothing is under way for this study.")
    text = f"{who} cancelled it."
    events.add(db, study.id, "cancelled", text)
    move_study(db, study.id, StudyEvent.CANCEL, text)
    analysis_requests.close(db, study.id)
    stopping.stop_analysis(db, study.id, text, JobState.CANCELLED)
    stopping.drop_deliveries(db, all_deliveries, text)
    alarms.clear_study_alarms(db, study.id)
    if study.files_removed_at is None:
        studies.review_at(db, study.id, db.now)  # to show the series of the result that stands


def confirm_patient(db: Transaction, study: Study, who: str, identity_id: int | None) -> None:
    """Take an administrator's word that details which were once corrected are right after all."""
    if not identity_id or not identity.confirm(db, study, who, identity_id):
        raise NotPossible(
            "Only details that all the images carry, and that were once corrected, can be confirmed."
        )


def move_to_front(db: Transaction, study: Study, who: str) -> None:
    """Put a study ahead of all that wait, urgent ones too."""
    studies.set_priority(db, study.id, max(ABOVE_URGENT, jobs.highest_priority(db) + 1))
    events.add(db, study.id, "moved-to-front", f"{who} moved it to the front of the queue.")


def resend(
    db: Transaction, releases: Releases, study: Study, who: str, destination: str | None = None
) -> None:
    """Send the current result's objects again, at once, to one destination or to all."""
    _require_known_patient(study)
    current = current_result(db, study)
    if results.is_outdated(db, current.id):
        raise NotPossible("The patient's details have been corrected since this result. Analyse it again.")
    if not all(each.file for each in results.objects_of(db, current.id)):
        cure = "Have it signed again" if current.verified else "Send the study again and analyse it again"
        raise NotPossible(f"The result's files have been removed. {cure}.")
    events.add(db, study.id, "resend", f"{who} asked to send the result again.")
    releases.queue(db, current, destination)
    destinations.end_back_off(db, destination)
    move_study(db, study.id, StudyEvent.RESEND, " ".join(current.reasons))


def withdraw(db: Transaction, releases: Releases, study: Study, who: str) -> None:
    """Take the current result back: by a rejection note where that is understood, else by a notice."""
    current, text = current_result(db, study), f"{who} withdrew the result."
    if study.files_removed_at is not None:
        images.restore_headers(db, study.id)  # so that retention removes the note's file in its turn
    move_study(db, study.id, StudyEvent.WITHDRAW)
    analysis_requests.close(db, study.id)
    stopping.stop_analysis(db, study.id, text, JobState.CANCELLED)
    releases.withdraw(db, study, current, text)


def delete(db: Transaction, study: Study, timing: TimingSettings) -> list[str]:
    """Forget a study, and return its files.

    Once the transaction has committed, pass them to `Spool.remove` and call `Ledger.erase_deleted`.
    """
    files = images.files_of(db, study.id)
    # A study in conflict is deleted so that it can be sent again, perhaps at once and under new UIDs.
    arriving_seconds = 0 if study.identity_in_doubt else SCOUT_WAITS * timing.long_wait_seconds
    deletions.remember(db, study, arriving_until=study.last_image_at + arriving_seconds)
    audit.erase_search_words(db, study)
    studies.delete(db, study)
    return files


def _require_known_patient(study: Study) -> None:
    if study.identity_in_doubt or study.state is StudyState.CONFLICT:
        raise NotPossible(
            "Nothing is sent while the patient is in doubt. Send the whole study again, corrected."
        )


def current_result(db: Transaction, study: Study) -> Result:
    """Return the study's current result, or raise `NotPossible`."""
    if current := results.current(db, study.id):
        return current
    raise NotPossible("This study has no current result.")
