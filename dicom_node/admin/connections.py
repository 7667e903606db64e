"""Who the node is connected to: its own addresses, the systems that call it, and its destinations."""

import socket
from datetime import datetime
from ipaddress import ip_address

import psutil
from pydantic import Field

from dicom_node.admin import destination_status
from dicom_node.admin.record import Record
from dicom_node.admin.status import DestinationStatus, WebhookStatus
from dicom_node.config.settings import Settings
from dicom_node.ledger import callers, refusals
from dicom_node.ledger.callers import Caller, Protocol, Rejection
from dicom_node.ledger.database import Transaction
from dicom_node.node import Node
from dicom_node.receive.callers import clause, is_listed, setting_for

RECENT_REFUSAL_SECONDS = 3600


class OwnAddresses(Record):
    """What to enter on a system that is to send to the node."""

    ae_title: str
    dicom_hosts: list[str] = Field(
        description="Each address of this machine at which the DICOM port is open."
    )
    dicom_port: int
    dicom_tls: bool
    dicom_is_local: bool = Field(description="Only this machine can reach the DICOM port.")
    dicomweb_url: str


class CallerStatus(Record):
    """A system that has called the node, or that the configuration expects."""

    protocol: Protocol
    name: str = Field(description="Empty if it was turned away before it gave its AE title.")
    address: str
    accepted_at: datetime | None = None
    refused_at: datetime | None = Field(
        default=None, description="When a call or an image of it was last refused."
    )
    refusal: str = Field(default="", description="Why, and the step to take.")
    turned_away: bool = Field(
        default=False, description="Its last call was rejected, and so would the next be."
    )
    images_refused: bool = Field(
        default=False, description="An image of it has been refused in the last hour."
    )
    setting: str = Field(default="", description="What to add to the configuration to let it in.")


class Connections(Record):
    """The node's connections, without patient data."""

    own: OwnAddresses
    callers: list[CallerStatus] = Field(description="Those in trouble first.")
    destinations: list[DestinationStatus]
    webhook: WebhookStatus | None


def connections(node: Node) -> Connections:
    """Gather what is known of each connection."""
    with node.ledger.read() as db:
        heard, destinations = heard_callers(db, node.settings), destination_status.of_all(db, node)
    return Connections(
        own=_own_addresses(node.settings),
        callers=sorted(heard, key=lambda each: (not each.turned_away, not each.images_refused))
        + _unheard_callers(node.settings, heard),
        destinations=destinations,
        webhook=WebhookStatus.of(node.webhook) if node.webhook else None,
    )


def heard_callers(db: Transaction, settings: Settings) -> list[CallerStatus]:
    """Describe each system that has called."""
    return [_describe(db, settings, each) for each in callers.every_caller(db)]


def _describe(db: Transaction, settings: Settings, caller: Caller) -> CallerStatus:
    facts: dict[str, object] = {}
    if caller.rejection:
        text = clause(caller.rejection, caller.detail, settings.dicom)
        facts = {"refused_at": caller.rejected_at, "refusal": text, "turned_away": caller.is_turned_away}
    if caller.rejection is Rejection.NOT_LISTED:
        if is_listed(settings.dicom, caller.address, caller.name or None):
            facts |= {"refusal": "it was not in dicom.callers then, and is now", "turned_away": False}
        elif caller.is_turned_away:
            facts["setting"] = setting_for(caller)
    if image := caller.accepted_at and refusals.latest_of(db, caller.name):
        facts["images_refused"] = db.now - image.last_at < RECENT_REFUSAL_SECONDS
        if not facts.get("turned_away") and image.last_at > (caller.rejected_at or 0):
            facts |= {"refused_at": image.last_at, "refusal": f"an image was refused: {image.reason}"}
    return CallerStatus.of(caller, **facts)


def _unheard_callers(settings: Settings, heard: list[CallerStatus]) -> list[CallerStatus]:
    """List what the configuration names and has never called."""
    scanners = [each for each in heard if each.protocol is Protocol.DICOM and each.name]
    clients = {each.name for each in heard if each.protocol is Protocol.DICOMWEB}
    unheard = [
        CallerStatus(
            protocol=Protocol.DICOM,
            name=entry.ae_title,
            address=str(entry.address if entry.address.num_addresses > 1 else entry.address[0]),
        )
        for entry in settings.dicom.callers
        if not any(
            entry.ae_title in (each.name, "*") and ip_address(each.address) in entry.address
            for each in scanners
        )
    ]
    names = (each.name for each in settings.web.clients if each.name not in clients)
    return unheard + [CallerStatus(protocol=Protocol.DICOMWEB, name=name, address="") for name in names]


def _own_addresses(settings: Settings) -> OwnAddresses:
    dicom, host = settings.dicom, ip_address(settings.dicom.host)
    hosts = [host]
    if host.is_unspecified:
        family = socket.AF_INET if host.version == 4 else socket.AF_INET6
        cards = (each for card in psutil.net_if_addrs().values() for each in card if each.family == family)
        hosts = [ip_address(each.address) for each in cards]
        hosts = [each for each in hosts if not (each.is_loopback or each.is_link_local)] or hosts
    return OwnAddresses(
        ae_title=dicom.ae_title,
        dicom_hosts=list(map(str, hosts)),
        dicom_port=dicom.port,
        dicom_tls=bool(dicom.tls),
        dicom_is_local=all(each.is_loopback for each in hosts),
        dicomweb_url=settings.web.link("/dicom-web"),
    )
