"""Reading a study's patient and study attributes back from its files."""

from pydicom import Dataset

from dicom_node.ledger import identities, images
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.studies import Study
from dicom_node.spool.files import Spool
from worker.protocol.dicom_file import read_header


def source_header(db: Transaction, spool: Spool, study: Study) -> Dataset:
    """Return a header to copy the patient and the study from: a CT image's, another's, or the ledger's."""
    file = images.representative_file(db, study.id)
    if file and spool.path(file).exists():
        with spool.path(file).open("rb") as stream:
            return read_header(stream).dataset
    header = Dataset()
    header.SpecificCharacterSet = "ISO_IR 192"
    for field, keyword in images.STUDY_ATTRIBUTES.items():
        setattr(header, keyword, getattr(study, field))
    if study.image_count:
        identity = identities.of_source_header(db, study.id)
        header.PatientID, header.IssuerOfPatientID = identity.patient_id, identity.issuer
        header.PatientName, header.AccessionNumber = identity.patient_name, identity.accession
        header.PatientBirthDate, header.PatientSex = identity.birth_date, identity.sex
    return header
