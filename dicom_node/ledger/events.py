"""Each study's timeline."""

import logging

from dicom_node.ledger.database import Transaction

log = logging.getLogger(__name__)


def add(db: Transaction, study_id: int, kind: str, text: str) -> None:
    """Add an entry to a study's timeline. The text may quote headers, so the log gets only the kind."""
    db.insert("events", study_id=study_id, at=db.now, kind=kind, text=text)
    log.info("study %d: %s", study_id, kind.replace("-", " "), extra={"study": study_id, "event": kind})
