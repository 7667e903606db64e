"""Whether images are those of the patient whom a result names. Each function gives a sentence if not."""

from dataclasses import replace

from dicom_node.ledger import identities, results, studies
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import StudyState
from dicom_node.ledger.studies import Study
from worker.intake.patient import Identity


def is_same_patient(one: Identity, other: Identity) -> bool:
    """Tell whether two studies are one patient's. As in the choice of priors, a name may have changed."""
    return one.patient_id == other.patient_id and not replace(one, patient_name="").contradicts(other)


def doubt_about(db: Transaction, study: Study) -> str:
    """Say why a study's images cannot be taken for those of the patient whom its result names."""
    if study.identity_in_doubt or study.state is StudyState.CONFLICT:
        return "The patient is in doubt. The whole study must be sent again, with the right details."
    current = results.current(db, study.id)
    if current and results.is_outdated(db, current.id):
        return "The patient's details have been corrected since this result. It must be analysed again."
    return ""


def doubt_about_prior(db: Transaction, study: Study, prior_uid: str) -> str:
    """Say why the prior with which a study was compared can no longer be taken for the same patient's."""
    if not (prior := studies.with_uid(db, prior_uid)):
        return ""
    ours, theirs = (identities.of_source_header(db, each.id) for each in (study, prior))
    if prior.identity_in_doubt or not is_same_patient(ours, theirs):
        return "The prior may now be another patient's. The study must be analysed again."
    return ""
