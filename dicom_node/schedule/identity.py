"""What happens to a study when its images name another patient, or come again with corrected details."""

from itertools import permutations

from dicom_node.config.settings import MESSAGE_TYPES
from dicom_node.ledger import deliveries, events, identities, images, results, studies, study_lists
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.identities import StudyIdentity
from dicom_node.ledger.states import SETTLED, JobState, ResultState, StudyEvent, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import move_result, move_study
from dicom_node.schedule import stopping
from dicom_node.schedule.releases import Releases
from worker.intake.patient import Identity

MAX_NAMED_VALUES = 10

_LABELS = {
    "patient_id": "patient ID",
    "issuer": "issuer",
    "patient_name": "name",
    "birth_date": "birth date",
    "sex": "sex",
    "accession": "accession number",
}


def record_correction(db: Transaction, study_id: int, old: StudyIdentity, new: Identity) -> None:
    """Mark `old` as wrong, with each other form of it in the study, such as one without a birth date."""
    for each in identities.of_study(db, study_id):
        is_form_of_old = not each.image_count or not each.corrects(old)
        if not each.outdated and is_form_of_old and new.corrects(each):
            identities.mark_outdated(db, each.id)
    events.add_once(db, study_id, "patient-corrected", "Images came again with other patient details.")


def doubt_all(db: Transaction, study_id: int) -> None:
    """Put a study in doubt whose images disagree in a way that its recorded identities do not show."""
    for each in identities.of_study(db, study_id):
        identities.mark_outdated(db, each.id)
    identities.reassess(db, study_id)


def reassess(db: Transaction, study_id: int, *, corrected: bool, retrieved: bool) -> None:
    """Stop a study if the identities that its images now carry call for it.

    `corrected` means that a known image came again with other details, and `retrieved` that we asked for it.
    """
    was_in_doubt = studies.get(db, study_id).identity_in_doubt
    if not identities.reassess(db, study_id) and not corrected:
        return
    study = studies.get(db, study_id)
    if (
        retrieved
        and study.state in SETTLED
        and not any(each.is_owed for each in deliveries.of_study(db, study_id))
    ):
        _warn_of_reports_sent(db, study)
        return  # an archive corrects what it holds, our result included; the doubt keeps more from leaving
    if study.state is StudyState.CANCELLED:
        if not was_in_doubt:
            _warn_of_results_sent(db, study, only_outdated=False)
    elif study.state is not StudyState.CONFLICT:
        _stop(db, study)
        if not corrected:  # a correction is reported only if it is left unfinished
            report_conflict(db, study)
    if study.review_at is None:
        studies.review_at(db, study_id, db.now)


def report_conflict(db: Transaction, study: Study) -> None:
    """Raise the alarm for a study whose identity is in doubt, unless an administrator has cancelled it."""
    if study.state is StudyState.CANCELLED:
        return
    text = _stop(db, study)
    events.add_once(db, study.id, "patient-conflict", text)
    if names := _destinations_reached(db, study, only_outdated=False):
        text += f" A result may already be in {names}: check it there, and remove it by hand if it is wrong."
    if confirmable(db, study):
        text += " All its images carry details that were once corrected. If those are right, confirm them."
    else:
        text += " It goes on by itself once every image has come again with the right details."
    raise_alarm(db, Alarm.PATIENT_CONFLICT, text, study_id=study.id)


def settle(db: Transaction, releases: Releases, study: Study) -> None:
    """Let a study whose images agree go on, without whatever was made under details since corrected."""
    why = "The patient's details have been corrected."
    stopping.drop_deliveries(db, (each for each in deliveries.of_study(db, study.id) if each.outdated), why)
    current = results.current(db, study.id)
    if current and results.is_outdated(db, current.id):
        stopping.retire_job(db, study.id, why)
        studies.set_outcome(db, study.id, None, study.reason)
        move_result(db, current.id, ResultState.MISIDENTIFIED, f"The result no longer stands. {why}")
        stopping.close_review(db, study.id, why)
        if current.verified:
            text = f"It was signed under other patient details, so it needs a new signature. {why}"
            raise_alarm(db, Alarm.SIGNATURE_VOID, text, study_id=study.id)
        current = None
    elif study.state is not StudyState.CONFLICT:
        return
    _warn_of_results_sent(db, study, only_outdated=True)
    _warn_of_comparisons(db, study)
    if study.state is StudyState.CONFLICT:
        clear_alarm(db, Alarm.PATIENT_CONFLICT, study.id)
        events.add(db, study.id, "patient-settled", "All the images now name one patient.")
        move_study(db, study.id, StudyEvent.SETTLE, " ".join(current.reasons if current else ()))
    if study.state is not StudyState.CANCELLED:
        releases.take_back(db, study)


def confirmable(db: Transaction, study: Study) -> StudyIdentity | None:
    """Return the details that all the images carry again, if their earlier correction is the only doubt."""
    carried = [each for each in identities.of_study(db, study.id) if each.image_count]
    if any(one.corrects(other) for one, other in permutations(carried, 2)):
        return None
    return next((each for each in carried if each.outdated), None)


def confirm(db: Transaction, study: Study, who: str, identity_id: int) -> bool:
    """Let a study go on that was corrected back to these earlier details. False if it was not.

    Its images cannot show this: a stale copy that someone sends again looks just the same.
    """
    details = confirmable(db, study)
    if not details or details.id != identity_id:
        return False
    for each in identities.of_study(db, study.id):
        if each.image_count:
            identities.mark_confirmed(db, each.id)
        elif details.corrects(each):
            identities.mark_outdated(db, each.id)
    identities.reassess(db, study.id)
    if study.files_removed_at is not None:
        images.restore_headers(db, study.id)
    events.add(db, study.id, "patient-confirmed", f"{who} confirmed the details that the images now carry.")
    studies.review_at(db, study.id, db.now)
    return True


def _stop(db: Transaction, study: Study) -> str:
    """Take a study out of the workflow, and return why. What is queued for it stays, behind the gate."""
    known, differences = identities.of_study(db, study.id), []
    for field, label in _LABELS.items():
        values = sorted({getattr(each, field) or "none" for each in known})
        if len(values) > 1:
            differences.append(f"{label} ({', '.join(values[:MAX_NAMED_VALUES])})")
    text = f"The images of this study differ in {'; '.join(differences) or 'their patient'}. Nothing is sent."
    move_study(db, study.id, StudyEvent.DOUBT, text)
    stopping.stop_analysis(db, study.id, "The patient is in doubt.", JobState.CANCELLED)
    return text


def _warn_of_results_sent(db: Transaction, study: Study, only_outdated: bool) -> None:
    if names := _destinations_reached(db, study, only_outdated):
        text = f"A result may have reached {names} before the images came with other patient details."
        raise_alarm(db, Alarm.PATIENT_CHANGED, text, study_id=study.id)


def _warn_of_reports_sent(db: Transaction, study: Study) -> None:
    """Raise the alarm if an archive has moved a study to another ID, which its HL7 or FHIR report is not."""
    sent = (each for each in deliveries.of_study(db, study.id) if each.kind in MESSAGE_TYPES)
    names = sorted({each.destination for each in sent if each.may_have_arrived})
    if names and len({each.patient_id for each in identities.of_study(db, study.id)} - {""}) > 1:
        text = f"The archive now has it under another patient ID. Check its report in {', '.join(names)}."
        raise_alarm(db, Alarm.PATIENT_CHANGED, text, study_id=study.id)


def _warn_of_comparisons(db: Transaction, prior: Study) -> None:
    text = f"Its analysis could use study {prior.id} as a prior, which now has another patient ID."
    for later in study_lists.analysed_with_prior(db, prior.uid):
        if later.patient_id != prior.patient_id:
            raise_alarm(db, Alarm.PRIOR_CHANGED, text, study_id=later.id)


def _destinations_reached(db: Transaction, study: Study, only_outdated: bool) -> str:
    sent = (each for each in deliveries.of_study(db, study.id) if each.may_have_arrived)
    return ", ".join(sorted({each.destination for each in sent if each.outdated or not only_outdated}))
