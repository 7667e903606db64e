"""Alarms that follow from what is owed. Each stays open for as long as its debt does, and no longer."""

from dataclasses import dataclass

from dicom_node.config.settings import Settings
from dicom_node.ledger import alarms, deliveries, destinations
from dicom_node.ledger.alarms import Alarm, Ending
from dicom_node.ledger.database import Ledger, Transaction

DELAY_ALARM_SECONDS = 15
_OF_DESTINATIONS = (Alarm.DESTINATION_DOWN, Alarm.RESULT_DELAYED)


@dataclass(frozen=True)
class _Change:
    """An alarm to raise with `text` or, without, to clear."""

    kind: Alarm
    subject: str
    text: str | None = None
    study_id: int | None = None


def check_what_is_owed(ledger: Ledger, settings: Settings) -> None:
    """Raise and clear the alarms about results that have not arrived. Only a change costs a write."""
    configured = {destination.name for destination in settings.destinations}
    with ledger.read() as db:
        if not _changes(db, configured) and not _forgettable(db, configured):
            return
    with ledger.write() as db:
        for change in _changes(db, configured):
            if change.text:
                alarms.raise_alarm(db, change.kind, change.text, change.subject, change.study_id)
            else:
                is_removed = change.kind in _OF_DESTINATIONS and change.subject not in configured
                ending = Ending.DESTINATION_REMOVED if is_removed else Ending.OVER
                alarms.clear_alarm(db, change.kind, change.subject, ending)
        for name in _forgettable(db, configured):
            destinations.delete(db, name)


def _forgettable(db: Transaction, configured: set[str]) -> list[str]:
    names = (each.name for each in destinations.every_destination(db))
    return [name for name in names if name not in configured and not deliveries.count_pending(db, name)]


def _changes(db: Transaction, configured: set[str]) -> list[_Change]:
    wanted = _of_studies(db)
    for destination in destinations.every_destination(db):
        name = destination.name
        if name not in configured:
            text = f"Results wait for {name}, which is no longer in the configuration."
            wanted.append(
                _Change(Alarm.DESTINATION_DOWN, name, text if deliveries.count_pending(db, name) else None)
            )
            wanted.append(_Change(Alarm.RESULT_DELAYED, name))
        elif not deliveries.count_failing(db, name, queued_before=db.now):
            wanted.append(_Change(Alarm.RESULT_DELAYED, name))
        elif not destination.down_since and deliveries.count_failing(db, name, db.now - DELAY_ALARM_SECONDS):
            wanted.append(
                _Change(Alarm.RESULT_DELAYED, name, f"{name} answers, but fails to store some results.")
            )
    return [each for each in wanted if alarms.is_open(db, each.kind, each.subject) != bool(each.text)]


def _of_studies(db: Transaction) -> list[_Change]:
    refused = deliveries.studies_with_refusals(db)
    opened = [
        each for kind in (Alarm.RESULT_REFUSED, Alarm.STUDY_MISSING) for each in alarms.open_of(db, kind)
    ]
    changes = [
        _Change(each.kind, each.subject)
        for each in opened
        if each.study_id
        and not (each.kind is Alarm.RESULT_REFUSED and each.study_id in refused)
        and not any(delivery.is_owed for delivery in deliveries.of_study(db, each.study_id))
    ]
    text = "A destination has not taken all that it is owed for this study. Its deliveries say why."
    for study_id in sorted(refused - {each.study_id for each in opened if each.kind is Alarm.RESULT_REFUSED}):
        changes.append(_Change(Alarm.RESULT_REFUSED, str(study_id), text, study_id))
    return changes
