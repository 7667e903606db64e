"""Which messages an HL7 or FHIR destination is owed, so that it ends up showing only what stands.

A report keeps its number while it is updated: preliminary, final, corrected. It ends when it is taken back,
and whatever follows is a new report. So no number passes from one patient to another, or from signed to
unsigned.
"""

from collections.abc import Sequence

from dicom_node.config.settings import DestinationSettings
from dicom_node.ledger import deliveries, identities, messages, results
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.messages import Message, ReportStatus
from dicom_node.ledger.results import Result
from dicom_node.ledger.states import DeliveryState


def queue(db: Transaction, destination: DestinationSettings, result: Result) -> list[Delivery]:
    """Queue a result's message. If it has one already, return what a Resend has to queue again."""
    earlier = messages.of_study(db, result.study_id, destination.name, destination.protocol)
    versions = [each for each in earlier if not each.status.takes_back]
    if versions and versions[-1].result_id == result.id:
        refused = [each for each in earlier if each.status.takes_back and each.state is DeliveryState.REFUSED]
        return [deliveries.get(db, each.delivery_id) for each in (*refused, versions[-1])]
    updated = [each for each in earlier if versions and each.report == versions[-1].report]
    was_signed = any(each.status.is_verified and each.may_have_arrived for each in updated)
    if any(each.outdated or each.status.takes_back for each in updated) or was_signed > result.verified:
        updated, was_signed = [], False
    report = updated[0].report if updated else messages.new_number()
    _take_back_others(db, destination, result.study_id, earlier, standing=report)  # so that they go first
    signed = ReportStatus.CORRECTED if was_signed else ReportStatus.FINAL
    messages.add(
        db,
        destination.name,
        destination.protocol,
        result_id=result.id,
        identity_id=messages.identity_of_result(db, result.id),
        report=report,
        status=signed if result.verified else ReportStatus.PRELIMINARY,
    )
    return []


def take_back(db: Transaction, destination: DestinationSettings, study_id: int) -> None:
    """Queue a message that ends each report which the destination may hold and which no longer stands."""
    earlier = messages.of_study(db, study_id, destination.name, destination.protocol)
    current = results.current(db, study_id)
    standing = next((each.report for each in earlier if current and each.result_id == current.id), None)
    _take_back_others(db, destination, study_id, earlier, standing)


def _take_back_others(
    db: Transaction,
    destination: DestinationSettings,
    study_id: int,
    earlier: Sequence[Message],
    standing: str | None,
) -> None:
    ended = {e.report for e in earlier if e.status.takes_back and e.state is not DeliveryState.DROPPED}
    arrived = [each for each in earlier if each.may_have_arrived and not each.status.takes_back]
    for report, last in {each.report: each for each in arrived}.items():
        if report == standing or report in ended:
            continue
        delivery_id = messages.add(
            db,
            destination.name,
            destination.protocol,
            result_id=last.result_id,
            identity_id=identities.of_source_header(db, study_id).id if last.outdated else last.identity_id,
            report=report,
            status=ReportStatus.MISIDENTIFIED if last.outdated else ReportStatus.WITHDRAWN,
        )
        # If the only version is on the wire and turns out not to have arrived, this message is dropped too.
        if sum(each.report == report for each in arrived) == 1:
            deliveries.record_note(db, last.delivery_id, delivery_id)
