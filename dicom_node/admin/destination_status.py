"""The true state of each destination, in the words that the console and the commands all use."""

from dicom_node.admin.status import DestinationState, DestinationStatus
from dicom_node.admin.words import counted
from dicom_node.config.settings import DestinationSettings
from dicom_node.deliver.outbox import PROBE_SECONDS
from dicom_node.dicom.remote import Unreachable
from dicom_node.ledger import deliveries, destinations
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.destinations import Destination
from dicom_node.node import Node

SILENCE_SECONDS = 5 * PROBE_SECONDS


def of_all(db: Transaction, node: Node) -> list[DestinationStatus]:
    """Describe each destination that is configured, or for which results still wait."""
    configured = {each.name: each for each in node.settings.destinations}
    return [
        _describe(db, each, configured.get(each.name), node.query_probe.errors.get(each.name))
        for each in destinations.every_destination(db)
        if each.name in configured or deliveries.count_pending(db, each.name)
    ]


def problems(destination: DestinationStatus) -> list[str]:
    """Say for the verdict what is wrong with a destination that is not down."""
    name, found = destination.name, []
    if destination.state is DestinationState.UNTRIED:
        found.append(f"{name} has not answered yet.")
    elif destination.state is DestinationState.SILENT:
        found.append(f"{name} has not been heard from lately.")
    if destination.failing_objects:
        found.append(f"{name} has failed to store {counted(destination.failing_objects, 'object')}.")
    elif destination.state is DestinationState.NOT_STORING:
        found.append(f"{name} did not store the last object that it was sent.")
    if destination.query_error:
        found.append(f"Priors cannot be sought in {name}.")
    return found


def echo(node: Node, name: str) -> str:
    """Try a destination as `pulmonode check` does, and say how it went. What waits for it leaves at once.

    Raises `Unreachable`, also if it answers but did not store the last object: no echo can disprove that.
    """
    answer = node.outboxes[name].echo()
    archive = node.priors.remotes.get(name)
    query_error = node.query_probe.probe(name, archive) if archive else ""
    with node.ledger.read() as db:
        store_error, waiting = destinations.get(db, name).store_error, deliveries.count_pending(db, name)
    if store_error:
        retry = "What waits is being tried again" if waiting else "To try again, resend a result"
        raise Unreachable(f"It answers, but did not store the last object: {store_error}. {retry}")
    if query_error:
        raise Unreachable(f"It answers, but priors cannot be sought there. {query_error}")
    return answer


def _describe(
    db: Transaction, seen: Destination, settings: DestinationSettings | None, query_error: str | None
) -> DestinationStatus:
    failing = deliveries.count_failing(db, seen.name, queued_before=db.now)
    error = ""
    if not settings:
        state = DestinationState.REMOVED
        error = "it is no longer in the configuration; put it back, or cancel the studies that wait for it"
    elif seen.down_since:
        state, error = DestinationState.DOWN, seen.error
    elif failing or seen.store_error:
        state = DestinationState.NOT_STORING
        error = seen.store_error or destinations.latest_failure(db, seen.name)
    elif not seen.reached_at:
        state = DestinationState.UNTRIED
    else:
        state = DestinationState.SILENT if db.now - seen.reached_at > SILENCE_SECONDS else DestinationState.UP
    return DestinationStatus.of(
        seen,
        state=state,
        error=error,
        address=settings and settings.address,
        protocol=settings and _protocol(settings),
        verified_only=bool(settings and settings.verified_only),
        waiting_objects=deliveries.count_pending(db, seen.name),
        failing_objects=failing,
        query_error=None if seen.down_since else query_error,
    )


def _protocol(settings: DestinationSettings) -> str:
    if settings.takes_messages:
        return settings.protocol.upper()
    return "STOW-RS" if settings.url else "C-STORE"
